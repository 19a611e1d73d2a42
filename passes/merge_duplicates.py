"""Compute each value once. Unlike xDSL's `cse`, this keeps the names of the ops that it removes.

Weights with different names stay apart even if they are equal, since users pick layers by those names.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ..dialects import graph, nn
from ..dialects.base import TensorOp
from ..dialects.names import names_of


def _merge(function: FuncOp) -> None:
    known: dict[Hashable, SSAValue] = {}
    first_equal: dict[SSAValue, SSAValue] = {}
    for op in list(function.body.block.ops):
        # An opaque op may be random.
        if not isinstance(op, TensorOp) or isinstance(op, nn.OpaqueOp):
            continue
        operands = tuple(first_equal.get(operand, operand) for operand in op.operands)
        key = op.name, operands, frozenset(op.properties.items()), frozenset(op.attributes.items())
        first = known.setdefault(key, op.result)
        if isinstance(op, nn.ConstantOp) and op.array.size > 1:
            first_equal[op.result] = first
            first = known.setdefault((first, *names_of(op.result)[:1]), op.result)
        if first is not op.result:
            graph.replace(op, first)
    graph.remove_dead_ops(function)


@dataclass(frozen=True)
class MergeDuplicates(ModulePass):
    """Merge ops that compute the same value, and keep all their names."""

    name = "merge-duplicates"
    PROMISE: ClassVar[str] = "exact"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in graph.functions(op):
            _merge(function)
