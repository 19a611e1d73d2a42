"""The loop that hands each op to an exporter, and expands those that the exporter declines."""

import math
from collections.abc import Callable
from typing import Any

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ...dialects import graph, nn, quant
from ...dialects.base import TensorOp
from ...dialects.dims import Expr
from ...dialects.names import error_at
from ...dialects.nn import build
from ...dialects.tensors import info
from .. import reference
from .terms import Term

_RULES: dict[type[Operation], Callable[..., Term | None]] = {}
_SMALL = 4096


class Inexpressible(Exception):
    """Why an op cannot be exported, and what avoids that."""


def expands[Rule: Callable[..., Term | None]](*ops: type[Operation]) -> Callable[[Rule], Rule]:
    """Register `rule(op, *operand_terms)`. It gives None for an op that is as simple as it can be."""

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def translate(function: FuncOp, emit: Callable[[Any], bool], format: str) -> None:
    """Call `emit` on each op in order, constants aside, and change `function` until it takes them all."""
    graph.remove_dead_ops(function)
    block = function.body.block
    op = block.first_op
    while op is not None and op is not block.last_op:
        try:
            simpler = _folded(op)
            if simpler is None and (isinstance(op, nn.ConstantOp) or emit(op)):
                op = op.next_op
                continue
            if simpler is None and type(op) in _RULES:
                simpler = _RULES[type(op)](op, *map(Term, op.operands))
            if simpler is None:
                is_opaque = isinstance(op, nn.OpaqueOp)
                raise Inexpressible("cut it off with `quantir prune`" if is_opaque else _remedy(op))
        except Inexpressible as cause:
            name = op.op if isinstance(op, nn.OpaqueOp) else "this op"
            raise error_at(op, f"{format} cannot express {name}; {cause}") from None
        previous = op.prev_op
        graph.replace(op, simpler.value)
        op = previous.next_op if previous else block.first_op


def _remedy(op: Operation) -> str:
    if not info(op.results[0]).is_static:
        return "fix the sizes of the inputs with --shape"
    return "quantize with --target relay" if op.dialect_name() == "quant" else "cut it off with `quantir prune`"


def _folded(op: Operation) -> Term | None:
    """Scales must be numbers by the time an op that reads them is emitted, and weights should be too."""
    if not isinstance(op, TensorOp) or isinstance(op, nn.ConstantOp | nn.OpaqueOp) or not reference.is_defined(op):
        return None
    arrays = [array for operand in op.operands if (array := build.array_of(operand)) is not None]
    result = info(op.result)
    # A mark on a weight is part of what `relay.quantize` hands on, and sizes may depend on an input.
    if len(arrays) < len(op.operands) or not result.is_static or isinstance(op, quant.SimulatedQuantizeOp):
        return None
    if any(isinstance(dim, Expr) for name in ("values", "starts") for dim in getattr(op, name, ())):
        return None
    if math.prod(result.sizes) > max(_SMALL, sum(array.size for array in arrays)):
        return None
    return Term(build.constant(reference.evaluate(op, arrays)))
