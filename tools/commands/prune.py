"""`quantir prune`."""

from pathlib import Path

import click

from . import options
from .outputs import check_outputs, writing

_LISTS = ("--inputs", "--outputs")


class ListCommand(click.Command):
    """Reads `--inputs a b` as `--inputs a --inputs b`, since a click option takes a fixed number of values."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled, current = [], None
        for argument in args:
            if argument.startswith("-"):
                current = argument if argument in _LISTS else None
            elif current and spelled[-1] != current:
                spelled.append(current)
            spelled.append(argument)
        return super().parse_args(ctx, spelled)


@click.command("prune", cls=ListCommand)
@options.model
@click.option("--inputs", multiple=True, metavar="NAME...", help="Tensors that become the inputs.")
@click.option("--outputs", multiple=True, metavar="NAME...", help="Tensors that become the outputs.")
@options.output("The .mlir file to write, or a folder for a Paddle model.")
def command(model: options.Model, inputs: tuple[str, ...], outputs: tuple[str, ...], output: Path) -> None:
    """Keep the part of a model between named tensors.

    `quantir inspect MODEL` lists the names.
    """
    from ...api.pruning import prune_file

    check_outputs([output], [model.path, model.params], folders=True)
    with writing():
        prune_file(model.path, output, inputs, outputs, model.params, model.shapes)
