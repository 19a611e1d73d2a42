"""What each op does under partition, annotate, calibrate and realize: one rule an op, in one registry.

register(MyOp, Table())    # a unary function, as a lookup
"""

from ..grids import Format, Grid, Integer, integer_of
from . import arithmetic, attention, layers, movement, norms, pools  # noqa: F401
from .arithmetic import Table
from .movement import Passthrough
from .registry import Rule, register, rule_for
from .storing import store

__all__ = ["Format", "Grid", "Integer", "Passthrough", "Rule", "Table", "integer_of", "register", "rule_for", "store"]
