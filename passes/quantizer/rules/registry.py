"""The rule of an op, and the registry that holds one for each."""

from typing import TYPE_CHECKING, Any

from xdsl.ir import Operation

from ....dialects.base import Operand
from ..config import QConfig
from ..grids import Format, Grid

if TYPE_CHECKING:
    from ..calibration import Observations


class Rule:
    """The base rule leaves an op in float. A subclass overrides the steps in which its op takes part."""

    def wants(self, op: Any, config: QConfig) -> dict[int, Format]:
        """Partition and annotate: the operands that the op needs as integers, by index."""
        return {}

    def stores(self, op: Any, config: QConfig) -> Format | None:
        """Partition: the format that the result is stored in, whatever reads it."""
        return None

    def calibrate(self, op: Any, seen: Observations, config: QConfig) -> None:
        """Calibrate: bind the scales of operands whose formats are `private`."""

    def realize(self, op: Any, config: QConfig) -> Operand | None:
        """Realize: the op's float result, computed from the integers that `integer_of` finds behind its operands."""
        return None

    def produce(self, op: Any, grid: Grid, config: QConfig) -> Operand | None:
        """Realize, for an op that needs to know its result's scale: the result as integers on `grid`."""
        return None

    def carries(self, op: Any) -> bool:
        """Whether quantizing the op's first operand gives the same as quantizing its result."""
        return False


_RULES: dict[type, Rule] = {Operation: Rule()}


def register(op: type[Operation], rule: Rule) -> Rule:
    """Make `rule` the rule of `op` and its subclasses. Returns the rule that it replaces."""
    replaced = _rule_of_type(op)
    _RULES[op] = rule
    return replaced


def rule_for(op: Any) -> Rule:
    return _rule_of_type(type(op))


def _rule_of_type(op: type) -> Rule:
    return next((_RULES[base] for base in op.__mro__ if base in _RULES), _RULES[Operation])
