"""The table of expansions."""

from collections.abc import Callable

from xdsl.ir import Operation

from ...dialects.base import Operand

EXPANSIONS: dict[type[Operation], Callable[..., Operand | None]] = {}


def expands[Expansion: Callable[..., Operand | None]](*ops: type[Operation]) -> Callable[[Expansion], Expansion]:
    """Register `function(op, *operands)`, which gives the op's new spelling, or None to leave it."""

    def register(function: Expansion) -> Expansion:
        EXPANSIONS.update(dict.fromkeys(ops, function))
        return function

    return register
