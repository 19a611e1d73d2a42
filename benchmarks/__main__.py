"""`python -m benchmarks`: accuracy, speed and cost of quantir and its peers, on pretrained models."""

import fnmatch
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from .suite import contenders, results
from .suite.cases import MODELS, UNTUNED, USUAL, Case
from .suite.sources import SOURCES
from .suite.stages import STAGES, Stages

GROUPS = {"usual": list(USUAL), "untuned": list(UNTUNED), "none": []}


def names(option: str, known: Iterable[str], default: str, help: str = "") -> Callable[..., Any]:
    """An option that takes names with commas between them."""
    choice = click.Choice([*known, "none"])

    def split(context: click.Context, parameter: click.Parameter, text: str) -> list[str]:
        given = [choice.convert(name, parameter, context) for name in text.split(",")]
        return list(dict.fromkeys(member for name in given for member in GROUPS.get(name, [name])))

    help = f"Of {', '.join(choice.choices)}. {help}"
    return click.option(option, default=default, metavar="A,B", callback=split, help=help)


@click.command(context_settings={"show_default": True, "max_content_width": 110})
@names("--models", [*MODELS, "usual", "untuned"], "usual")
@names("--presets", ["default", "fast", "integer-only", "relay", "float"], "default,fast,float")
@names("--sources", SOURCES, "onnx", "The frontends through which quantir reads each model.")
@names("--peers", [*contenders.PEERS, contenders.REFERENCE], "ort-static,openvino,ort-dynamic,ort-float")
@names("--stages", STAGES, ",".join(STAGES), "`requantize` times quantizing again, with compiled code cached.")
@click.option("--redo", metavar="PATTERN", help="Measure these stages anew for these contenders, such as 'quantir*'.")
@click.option("--threads", type=click.IntRange(1), default=2, help="For running a model.")
@click.option("--batch", type=click.IntRange(1, 64), default=1)
@click.option("--image-size", type=click.IntRange(32), help="[224; 480 for the detector]")
@click.option("--tokens", type=click.IntRange(4, 512), help="[64]")
@click.option("--eval-samples", type=click.IntRange(1), help="Evaluate on the first so many. [all]")
@click.option("--rounds", type=click.IntRange(1), default=5, help="Turns that each contender gets for latency.")
@click.option("--block-seconds", default=0.5, help="The length of a turn.")
@click.option("--cache", type=click.Path(path_type=Path), default="build/benchmark", help="For models and figures.")
@click.option("--corpus", type=click.Path(path_type=Path), envvar="QUANTIR_CORPUS", show_envvar=True)
@click.option("--output", type=click.Path(path_type=Path), help="For results.json, .md and .svg. [the cache]")
def main(**given: Any) -> None:
    """Measure what the cache lacks, and print all figures. ORT's dynamic mode runs on transformers only."""
    figures: results.Results = {}
    for name in given["models"]:
        model = MODELS[name]
        size = given["tokens" if model.data == "sentences" else "image_size"] or model.size
        case = Case(name, given["batch"], size, given["cache"].resolve(), given["corpus"])
        entered = [
            contenders.ours(preset, source)
            for preset in given["presets"]
            for source in (["onnx"] if preset == "float" else given["sources"])
        ]
        entered += [contenders.peer(peer) for peer in given["peers"] if model.is_transformer or peer != "ort-dynamic"]
        stages = Stages(case, entered, given["threads"], given["eval_samples"], given["rounds"], given["block_seconds"])
        for contender in entered:
            if fnmatch.fnmatch(contender.name, given["redo"] or ""):
                stages.forget(contender, given["stages"])
        for stage in sorted(given["stages"], key=STAGES.index):
            stages.run(stage)
        figures[case.title] = {contender.name: stages.figures(contender) for contender in entered}
    click.echo(results.write(figures, given["threads"], given["output"] or given["cache"]))


if __name__ == "__main__":
    main()
