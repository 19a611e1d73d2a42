"""The parts of a comparison that both `quantize` and `compare` print."""

from typing import TYPE_CHECKING

from ...api.units import decibels, share, size, small_share

if TYPE_CHECKING:
    from ...api.comparison import Comparison


def summary_rows(found: Comparison, samples: str) -> list[tuple[str, str]]:
    """`samples` says what the outputs were measured on."""
    ratio = f", {found.size.float / found.size.quantized:.1f} times smaller" if found.size.quantized else ""
    rows = [
        ("Size", f"{size(found.size.float)} -> {size(found.size.quantized)}{ratio}"),
        ("Work in int8", f"{share(found.int8_share)} of the multiply-adds"),
    ]
    for output in found.outputs:
        which = f" of {output.name}" if len(found.outputs) > 1 else ""
        if output.sqnr is not None:
            rows.append((f"SQNR{which}", f"{decibels(output.sqnr)} on {found.samples} {samples}"))
        if output.agreement is not None:
            what = "equal values" if output.sqnr is None else "same top class"
            rows.append((f"Agreement{which}", f"{share(output.agreement)} {what}"))
    if found.top1:
        rows.append(("Top-1", f"{share(found.top1.float)} -> {share(found.top1.quantized)}"))
    return rows


def blame_rows(found: Comparison) -> list[tuple[str, ...]]:
    rows = [(row.name, decibels(row.effect), decibels(row.own), small_share(row.clipped)) for row in found.worst]
    return [("layer", "effect on output", "own error", "clipped"), *rows] if rows else []
