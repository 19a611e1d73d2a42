"""`quantir compare`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...api.units import decibels, milliseconds, small_share
from ...backends.files import replacing
from . import options
from .findings import blame_rows, summary_rows
from .outputs import check_outputs, writing
from .terminal import say, section

if TYPE_CHECKING:
    from ...api.comparison import Comparison

_STANDARD_OUTPUT = Path("-")


@click.command("compare")
@options.model
@click.argument("quantized", type=options.PATH)
@click.option("--input", type=options.PATH, metavar="DATA", required=True, help="An .npz, an .npy or a folder.")
@click.option("--labels", type=options.PATH, metavar="FILE.npy", help="Each sample's class, for top-1 accuracy.")
@click.option("--html", type=options.PATH, metavar="FILE", help="Also write a page with charts.")
@click.option(
    "--json",
    type=options.PATH,
    metavar="[FILE]",
    is_flag=False,
    flag_value="-",
    help="Print JSON instead of tables, or write it to FILE.",
)
@click.option("--layer-samples", type=click.IntRange(0), metavar="N", help="Samples for the layers. [4 to 64]")
@options.backend
@options.pictures
def command(
    model: options.Model,
    quantized: Path,
    input: Path,
    labels: Path | None,
    html: Path | None,
    json: Path | None,
    layer_samples: int | None,
    backend: str,
    threads: int | None,
    data: Callable[[Path], object],
) -> None:
    """Show where the error of a quantized model is."""
    from ...api.comparing import compare

    json_file = None if json == _STANDARD_OUTPUT else json
    check_outputs([html, json_file], [model.path, model.params, quantized, input, labels])
    modules = model.load(), options.Model(quantized, None, model.shapes).load()
    found = compare(*modules, data(input), labels, layer_samples=layer_samples, backend=backend, threads=threads)
    with writing():
        if html:
            found.write_html(html, f"{model.path.name} against {quantized.name}")
        if json_file:
            with replacing(json_file) as scratch:
                scratch.write_text(found.to_json())
    if json == _STANDARD_OUTPUT:
        click.echo(found.to_json(), nl=False)
    else:
        _print(found)


def _print(found: Comparison) -> None:
    layers = [
        (row.name, row.op, row.precision, *map(decibels, (row.own, row.inherited, row.total)), small_share(row.clipped))
        for row in found.layers
    ]
    headings = [("layer", "op", "precision", "own", "inherited", "total", "clipped")] if layers else []
    section(f"Layers (SQNR on {found.layer_samples} samples)", headings + layers, "<<<>>>>")
    times = [("Latency", " -> ".join(map(milliseconds, found.latency)))] if found.latency else []
    section("Float -> quantized", summary_rows(found, "samples") + times)
    section("Layers that matter", blame_rows(found), "<>>>")
    if found.config:
        say("To keep them in float, quantize with these lines in a --config file:")
        for line in found.config.splitlines():
            say(f"  {line}")
