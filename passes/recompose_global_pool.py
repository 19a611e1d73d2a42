"""Give every mean over a whole feature map one spelling.

mean(x, [2, 3]), mean(mean(x, 3), 2), avg_pool(x) with one window  ->  adaptive_pool(x) {size = [1, 1]}
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..dialects import nn
from ..dialects.dims import Shape, product
from ..dialects.nn import build
from ..dialects.nn.build import shape_of
from .rewriting import replace, rewrite
from .simplifying.scalars import (
    is_float,
)


def _pooled(x: SSAValue, shape: Shape) -> SSAValue:
    return build.reshape(nn.AdaptivePoolOp(x, kind="avg", size=[1] * (len(shape_of(x)) - 2)), shape)


def _is_spatial_mean(op: object) -> bool:
    return isinstance(op, nn.ReduceOp) and op.kind == "mean" and min(op.axes, default=0) >= 2 and is_float(op.result)


class MeanAsPool(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.ReduceOp, rewriter: PatternRewriter) -> None:
        x, shape = op.input, shape_of(op)
        if not _is_spatial_mean(op) or product(shape[2:]) != 1:
            return
        inner = x.owner
        flattens = isinstance(inner, nn.ReshapeOp) and len(inner.shape) == 3
        if isinstance(inner, nn.ReshapeOp | nn.ReduceOp) and (flattens or _is_spatial_mean(inner)):
            x = inner.input if shape_of(inner.input)[:2] == shape[:2] else x
        # At rank 3 the last axis is more often a token's features.
        if len(shape_of(x)) >= 4:
            replace(rewriter, op, _pooled(x, shape))


class WholeWindowAsPool(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.AvgPoolOp, rewriter: PatternRewriter) -> None:
        is_plain = not any(op.padding) and not any(op.overhang) and not op.channels_last
        if is_plain and op.kernel == shape_of(op.input)[2:] and is_float(op.result):
            replace(rewriter, op, _pooled(op.input, shape_of(op)))


@dataclass(frozen=True)
class RecomposeGlobalPool(ModulePass):
    """Recognize global average pooling."""

    name = "recompose-global-pool"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, MeanAsPool(), WholeWindowAsPool())
