"""The stages of the benchmark. Each makes the files that it needs, and keeps its figures for later runs."""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quantir.api.timing import Latency

from . import samples, sources, workers
from .cases import Case
from .contenders import Contender, Quantir

STAGES = ("quantize", "requantize", "accuracy", "compile", "latency")

_PAUSE = 0.3
"""Seconds between two contenders' blocks of calls, in which the idle threads of the first stop spinning."""


@dataclass
class Stages:
    case: Case
    contenders: list[Contender]
    threads: int
    eval_samples: int | None
    rounds: int
    block_seconds: float

    def run(self, stage: str) -> None:
        self._make_inputs("calib")
        if stage == "latency":
            self._latency()
            return
        for contender in self.contenders:
            is_ours = isinstance(contender, Quantir)
            applies = {"quantize": not contender.is_float, "requantize": is_ours and not contender.is_float}
            if applies.get(stage, True) and not self._record(stage, contender).exists():
                self._measure(stage, contender)

    def figures(self, contender: Contender) -> dict[str, Any]:
        """What has been measured so far, by stage."""
        records = {stage: self._record(stage, contender) for stage in STAGES}
        return {stage: json.loads(record.read_text()) for stage, record in records.items() if record.exists()}

    def forget(self, contender: Contender, stages: list[str]) -> None:
        """Quantizing again makes all else stale."""
        for stage in STAGES if "quantize" in stages else stages:
            for record in (self.case.folder / "records").glob(f"{self.case.file(contender.name).name}.{stage}.*"):
                record.unlink()

    def _record(self, stage: str, contender: Contender) -> Path:
        setting = {"accuracy": self.eval_samples or "all", "latency": self.threads}.get(stage, "all")
        return self.case.folder / "records" / f"{self.case.file(contender.name).name}.{stage}.{setting}.json"

    def _keep(self, stage: str, contender: Contender, figures: dict[str, Any]) -> None:
        self._record(stage, contender).parent.mkdir(exist_ok=True)
        self._record(stage, contender).write_text(json.dumps(figures))
        shown = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
        print(f"{self.case.title}, {contender.name}, {stage}: {shown}", file=sys.stderr, flush=True)

    def _measure(self, stage: str, contender: Contender) -> None:
        if stage != "quantize":
            self._make_model(contender)
        measure: Callable[[Contender], dict[str, Any]] = getattr(self, f"_{stage}")
        self._keep(stage, contender, measure(contender))

    def _make_inputs(self, split: str) -> None:
        self.case.folder.mkdir(parents=True, exist_ok=True)
        if not self.case.data_file(f"{split}.npz").exists():
            workers.apart(samples.write_samples, self.case, split)
        if not self.case.file("onnx").exists():
            workers.apart(sources.write_onnx, self.case)

    def _make_model(self, contender: Contender) -> None:
        if not contender.file(self.case).exists():
            self._measure("quantize", contender)

    def _code(self, contender: Contender) -> Path:
        return self.case.folder / "code" / self.case.file(contender.name).name

    def _quantize(self, contender: Contender) -> dict[str, Any]:
        shutil.rmtree(self._code(contender), ignore_errors=True)
        self.forget(contender, ["quantize"])
        return self._requantize(contender)

    def _requantize(self, contender: Contender) -> dict[str, Any]:
        return workers.apart(workers.quantize, self.case, contender, code_cache=self._code(contender))

    def _compile(self, contender: Contender) -> dict[str, Any]:
        job = workers.compile, self.case, contender, self.threads
        with tempfile.TemporaryDirectory(dir=self.case.folder) as empty:
            states = ("cold", "cached") if isinstance(contender, Quantir) else ("cold",)
            return {state: workers.apart(*job, code_cache=Path(empty)) for state in states}

    def _accuracy(self, contender: Contender) -> dict[str, Any]:
        self._make_inputs("eval")
        reference = self.case.file("float.npy")
        if self.eval_samples and not reference.exists():
            reference = self.case.file(f"float-{self.eval_samples}.npy")
        if not reference.exists():
            workers.apart(workers.write_reference, self.case, self.threads, self.eval_samples, reference)
        job = workers.accuracy, self.case, contender, self.threads, self.eval_samples, reference
        return workers.apart(*job, code_cache=self._code(contender))

    def _latency(self) -> None:
        """Always measured anew, and for all contenders at once: times from different runs do not compare."""
        for contender in self.contenders:
            self._make_model(contender)
        with ExitStack() as stack:
            pools = {c: stack.enter_context(workers.process(self._code(c))) for c in self.contenders}
            for job in [pool.submit(workers.compile, self.case, c, self.threads) for c, pool in pools.items()]:
                job.result()
            times: dict[Contender, list[float]] = {contender: [] for contender in pools}
            for _ in range(self.rounds):
                for contender, pool in pools.items():
                    time.sleep(_PAUSE)
                    times[contender] += pool.submit(workers.time_block, self.block_seconds).result()
        for record in (self.case.folder / "records").glob(f"{self.case.file('*').name}.latency.{self.threads}.json"):
            record.unlink()
        for contender, seconds in times.items():
            self._keep("latency", contender, Latency.of(seconds)._asdict())
