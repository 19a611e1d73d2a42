"""The one error that a user's mistake raises."""

import difflib
from collections.abc import Iterable
from typing import NamedTuple


class Place(NamedTuple):
    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


class QuantirError(Exception):
    """Bad input. The message names the cause and, where there is one, the remedy."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        super().__init__(f"{place}: {message}" if place else message)
        self.message = message
        self.place = place


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelled name; empty if nothing is near it."""
    near = difflib.get_close_matches(name, list(known))
    return f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
