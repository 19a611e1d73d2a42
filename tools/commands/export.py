"""`quantir export`."""

from pathlib import Path

import click

from ...api.exporting import FORMATS, export
from . import options
from .outputs import check_outputs, writing


@click.command("export")
@options.model
@click.option("--to", type=click.Choice(list(FORMATS)), required=True, help="The format.")
@options.output("The file to write.")
def command(model: options.Model, to: str, output: Path) -> None:
    """Write a model in another toolchain's format."""
    check_outputs(FORMATS[to].files(output), [model.path, model.params])
    module = model.load()
    with writing():
        export(module, output, to)
