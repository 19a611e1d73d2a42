"""Remove ops that give back their input.

x * 1, x + 0, cast to the same type, an empty pad, where(true, x, y)  ->  x
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..dialects import nn
from ..dialects.nn import build
from ..dialects.nn.build import array_of, shape_of
from ..dialects.tensors import info
from .rewriting import replace, rewrite
from .rewriting.matching import is_op, through
from .simplifying.weights import compact

_NEUTRAL: dict[type[Operation], tuple[float | None, float]] = {
    nn.AddOp: (0, 0),
    nn.SubOp: (None, 0),
    nn.MulOp: (1, 1),
    nn.DivOp: (None, 1),
    nn.PowOp: (None, 1),
}
"""The value that does nothing on the left of each op, and on its right."""


def _is_all(value: SSAValue, wanted: float | None) -> bool:
    array = array_of(value.owner.input if isinstance(value.owner, nn.BroadcastOp) else value)
    return array is not None and array.size > 0 and array.flat[0] == wanted and bool((compact(array) == wanted).all())


def _passed_through(op: Operation) -> SSAValue | None:
    match op:
        case nn.BinaryOp() if type(op) in _NEUTRAL:
            left, right = _NEUTRAL[type(op)]
            return op.lhs if _is_all(op.rhs, right) else op.rhs if _is_all(op.lhs, left) else None
        case nn.AndOp() if info(op.result).dtype.kind == "b":
            return op.lhs if _is_all(op.rhs, True) else op.rhs if _is_all(op.lhs, True) else None
        case nn.WhereOp():
            return op.lhs if _is_all(op.condition, True) else op.rhs if _is_all(op.condition, False) else None
        case nn.CastOp() if op.dtype == info(op.input).dtype:
            return op.input
        case nn.PadOp() if not any(op.padding):
            return op.input
        case nn.ResizeOp() if op.shape == shape_of(op.input) and set(op.scales) <= {1}:
            return op.input
        case nn.ConcatOp():
            parts = [part for part in op.inputs if shape_of(part)[op.axis] != 0]
            return parts[0] if len(parts) == 1 else None
    return None


class DropIdentity(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if (input := _passed_through(op)) is not None:
            replace(rewriter, op, build.broadcast_to(input, shape_of(op)))


class DecideComparison(RewritePattern):
    """iota >= 0 -> true, which is how `transformers` starts a mask that hides nothing."""

    ALWAYS = is_op(nn.GreaterEqualOp, through(is_op(nn.IotaOp, dtype=np.int64), nn.ReshapeOp), 0)

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if self.ALWAYS.match(op):
            replace(rewriter, op, build.broadcast_to(np.True_, shape_of(op)))


class DropEmptyMask(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.AttentionOp, rewriter: PatternRewriter) -> None:
        if op.mask is not None and _is_all(op.mask, 0):
            replace(rewriter, op, op.rebuilt(op.query, op.key, op.value))


PATTERNS = (DropIdentity(), DecideComparison(), DropEmptyMask())


@dataclass(frozen=True)
class FoldIdentities(ModulePass):
    """Remove ops that change nothing."""

    name = "fold-identities"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, *PATTERNS)
