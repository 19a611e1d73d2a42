"""`quantir inspect`."""

from typing import TYPE_CHECKING

import click

from ...api.units import count, share, size
from . import options
from .terminal import say, section

if TYPE_CHECKING:
    from ...api.inspecting import Words

_SHOWN_WORDS = 4


@click.command("inspect")
@options.model
@click.option("--tensors/--no-tensors", default=True, help="List the named tensors, at which a model can be pruned.")
def command(model: options.Model, tensors: bool) -> None:
    """Show a model's tensors, ops, size and precision."""
    from ...api.inspecting import describe

    found = describe(model.load())
    layers = found.work.layers
    if tensors:
        section("Tensors", [(", ".join(port.names), port.op, port.type) for port in found.tensors])
    section("Layers", [(row.name, row.op, row.precision, count(row.macs), row.note or "") for row in layers], "<<<>")
    section("Ascend words", [row for words in found.words for row in _word_rows(words)])
    section("Ops", [(str(number), name) for name, number in found.ops.items()], ">")
    section("Inputs", [(", ".join(port.names), port.type) for port in found.inputs])
    section("Outputs", [(", ".join(port.names), port.type) for port in found.outputs])
    parts = ", ".join(f"{size(bytes)} {dtype}" for dtype, bytes in found.weights.items())
    say(f"Weights: {size(sum(found.weights.values()))}{f' ({parts})' if parts else ''}")
    if layers:
        say(f"Work: {count(sum(row.macs for row in layers))} multiply-adds, {share(found.work.int8_share)} in int8")


def _word_rows(found: Words) -> list[tuple[str, str]]:
    name, words, scales, offsets = found
    ranges = f"scales {scales.min():.6g} to {scales.max():.6g}, offsets {offsets.min()} to {offsets.max()}"
    first = zip(words[:_SHOWN_WORDS], scales, offsets, strict=False)
    rows = [("", f"{word:#018x} = scale {scale:.6g}, offset {offset}") for word, scale, offset in first]
    return [(name, f"{len(words)} words: {ranges}"), *rows]
