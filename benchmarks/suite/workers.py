"""Measurements. Each runs in a process of its own, so that memory, threads and caches are the contender's alone."""

import logging
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from quantir.api.timing import call_times

from .cases import Case
from .contenders import REFERENCE, Contender, peer
from .samples import read_batches

_calls: list[Callable[[], object]] = []


def process(code_cache: Path | None = None) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (code_cache,))


def apart[Result](function: Callable[..., Result], *arguments: Any, code_cache: Path | None = None) -> Result:
    with process(code_cache) as worker:
        return worker.submit(function, *arguments).result()


def _start(code_cache: Path | None) -> None:
    os.environ.update(CI="true", NNCF_CI="1", ORT_DISABLE_TELEMETRY="1")  # the peers send usage reports otherwise
    if code_cache:
        os.environ["QUANTIR_CACHE"] = str(code_cache)
    logging.disable(logging.WARNING)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the peers' progress stays out of the tables


def quantize(case: Case, contender: Contender) -> dict[str, float]:
    """From the float model's file to the quantized model's file."""
    contender.import_libraries(to_quantize=True)
    batches = read_batches(case, "calib")
    start = time.perf_counter()
    contender.quantize(case, batches)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"seconds": seconds, "peak_gb": peak * (1 if sys.platform == "darwin" else 1024) / 1e9}


def compile(case: Case, contender: Contender, threads: int) -> float:
    """Seconds until the first call has returned. It leaves the model ready for `time_block`."""
    contender.import_libraries(to_quantize=False)
    inputs, compiler = read_batches(case, "calib", case.batch)[0], contender.load(case)
    start = time.perf_counter()
    run = compiler(threads)
    run(inputs)
    _calls.append(lambda: run(inputs))
    return time.perf_counter() - start


def time_block(seconds: float) -> list[float]:
    return call_times(_calls[-1], seconds)


def _outputs(case: Case, contender: Contender, threads: int, count: int | None) -> np.ndarray:
    run = contender.load(case)(threads)
    return np.concatenate([run(inputs) for inputs in read_batches(case, "eval", count)])


def write_reference(case: Case, threads: int, count: int | None, path: Path) -> None:
    np.save(path, _outputs(case, peer(REFERENCE), threads, count))


def accuracy(case: Case, contender: Contender, threads: int, count: int | None, reference: Path) -> dict[str, float]:
    found = np.load(reference)[:count] if contender.name == REFERENCE else _outputs(case, contender, threads, count)
    exact = np.load(reference)[: len(found)].astype("float64")
    noise = np.sum((exact - found) ** 2)
    figures = {"samples": len(found)} | ({"sqnr": 10 * np.log10(np.sum(exact**2) / noise)} if noise else {})
    if case.model.is_classifier:
        classes, labels = found.argmax(1), np.load(case.data_file("labels.npy"))[: len(found)]
        figures |= {"agreement": 100 * np.mean(classes == exact.argmax(1)), "top1": 100 * np.mean(classes == labels)}
    return figures
