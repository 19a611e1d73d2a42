"""`python -m benchmarks.onnx_export`: models quantized for ONNX, in quantir and in ONNX Runtime, beside its own."""

from pathlib import Path
from typing import Any

import click

import quantir

from .__main__ import names
from .suite import contenders, sources
from .suite.cases import MODELS, Case
from .suite.samples import Arrays
from .suite.stages import Stages


class ForOnnx(contenders.Quantir):
    def quantize(self, case: Case, batches: list[Arrays]) -> None:
        int8 = quantir.quantize(sources.load(case, self.source), batches, quantir.QConfig(target="onnx"))
        quantir.save(int8, self.file(case))


class Exported(contenders.OnnxRuntime):
    def quantize(self, case: Case, batches: list[Arrays]) -> None:
        import onnx

        quantir.export(quantir.load(OURS.file(case)), self.file(case), to="onnx")
        onnx.checker.check_model(self.file(case), full_check=True)


OURS, EXPORTED, PEER = ForOnnx("quantir-for-onnx"), Exported("ort-exported"), contenders.peer("ort-static")


@click.command(context_settings={"show_default": True})
@names("--models", [*MODELS, "usual"], "usual")
@names("--stages", ["accuracy", "latency"], "accuracy,latency")
@click.option("--threads", type=click.IntRange(1), default=2)
@click.option("--eval-samples", type=click.IntRange(1), help="Evaluate on the first so many. [all]")
@click.option("--cache", type=click.Path(path_type=Path), default="build/benchmark", help="For models and figures.")
@click.option("--corpus", type=click.Path(path_type=Path), envvar="QUANTIR_CORPUS", show_envvar=True)
def main(**given: Any) -> None:
    """Measure what the cache lacks. The figures of each stage are printed as they come, then all as a table."""
    rows = []
    for name in given["models"]:
        case = Case(name, 1, MODELS[name].size, given["cache"].resolve(), given["corpus"])
        entered = {"accuracy": [OURS, EXPORTED, PEER], "latency": [EXPORTED, PEER]}
        stages = {
            stage: Stages(case, who, given["threads"], given["eval_samples"], 5, 0.3) for stage, who in entered.items()
        }
        if not OURS.file(case).exists():
            Stages(case, [OURS], given["threads"], None, 0, 0).run("quantize")
        for stage in given["stages"]:
            stages[stage].run(stage)
        figures = [
            stages[stage].figures(contender).get(stage, {}).get(key, float("nan"))
            for stage, key in (("accuracy", "sqnr"), ("latency", "median"))
            for contender in entered[stage]
        ]
        rows.append(f"| {case.title} | {' | '.join(f'{figure:.1f}' for figure in figures)} |")
    click.echo("| Model | dB in quantir | dB exported | dB ORT static | ms exported | ms ORT static |")
    click.echo("\n".join(["|---" * 6 + "|", *rows]))


if __name__ == "__main__":
    main()
