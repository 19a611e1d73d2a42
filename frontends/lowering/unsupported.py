"""How a converter declines an op that is valid, but beyond it."""

from collections.abc import Mapping
from typing import Any

from ...dialects.dims import Dim, Expr


class Unsupported(Exception):
    """The message becomes the `reason` of an opaque op."""


def support(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def choose[T](table: Mapping[Any, T], key: Any, attribute: str) -> T:
    support(key in table, f"its {attribute} is {key!r}")
    return table[key]


def static(dim: Dim, role: str) -> int:
    if isinstance(dim, Expr):
        raise Unsupported(f"its {role} is dynamic, unless --shape fixes it")
    return dim
