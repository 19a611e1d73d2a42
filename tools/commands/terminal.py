"""Text for a terminal. Names come from models, so nothing in them may act on it."""

from collections.abc import Iterable, Sequence

import click

_WIDEST_COLUMN = 64


def printable(text: str, keep_lines: bool = False) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or (keep_lines and c == "\n") else ascii(c)[1:-1] for c in text)


def say(line: str = "") -> None:
    click.echo(printable(line))


def table(rows: Iterable[Sequence[str]], align: str = "", indent: int = 2) -> None:
    """`align` has `<` or `>` for each column; those without are to the left."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    sides = align.ljust(len(widths), "<")
    for row in cells:
        line = "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True))
        click.echo((" " * indent + line).rstrip())


def section(title: str, rows: Iterable[Sequence[str]], align: str = "") -> None:
    """Nothing, if there are no rows."""
    if rows := list(rows):
        click.secho(title, bold=True)
        table(rows, align)
