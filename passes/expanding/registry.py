"""The table of expansions."""

from collections.abc import Callable
from typing import TypeVar

from xdsl.ir import Operation

from ...dialects.base import Operand

Expansion = TypeVar("Expansion", bound=Callable[..., Operand | None])

EXPANSIONS: dict[type[Operation], Callable[..., Operand | None]] = {}


def expands(*ops: type[Operation]) -> Callable[[Expansion], Expansion]:
    """Register `function(op, *operands)`, which gives the op's new spelling, or None to leave it."""

    def register(function: Expansion) -> Expansion:
        EXPANSIONS.update(dict.fromkeys(ops, function))
        return function

    return register
