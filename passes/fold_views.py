"""Shorten chains of ops that only move elements.

    transpose(reshape(transpose(x)))  ->  as few views as read x in the same order
    add(broadcast(x), y)              ->  add(x, y), broadcast afterward if it must be
    take(x, constant [2, 3])          ->  slice(x)

A transpose that moves only axes of size 1 is a reshape.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..dialects import nn
from ..dialects.base import TensorOp
from ..dialects.dims import Shape, at_least, product
from ..dialects.nn import build
from ..dialects.nn.build import array_of, shape_of
from .rewriting import replace, rewrite
from .simplifying.views import shortest_plan, views_above
from .simplifying.weights import compact, derived


class ComposeViews(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.ReshapeOp | nn.TransposeOp, rewriter: PatternRewriter) -> None:
        _, chain = views_above(op.result)
        for start, first in enumerate(chain):
            views = chain[start:]
            if (plan := shortest_plan(views)) is None:
                continue
            drops_transposes = list(plan.axes) == sorted(plan.axes)
            is_lighter = drops_transposes and any(isinstance(view, nn.TransposeOp) for view in views)
            if is_lighter or plan.cost(shape_of(first.input)) < len(views):
                return replace(rewriter, op, plan.apply(first.input))


class ComposeBroadcasts(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.BroadcastOp, rewriter: PatternRewriter) -> None:
        if product(shape_of(op.input)) == product(op.shape):
            replace(rewriter, op, build.reshape(op.input, op.shape))
        elif isinstance(inner := op.input.owner, nn.BroadcastOp):
            replace(rewriter, op, op.rebuilt(inner.input))


class SinkBroadcast(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.ElementwiseOp | nn.MatmulOp | nn.AttentionOp, rewriter: PatternRewriter) -> None:
        for index, operand in enumerate(op.operands):
            if (source := _unbroadcast(operand)) is not None and _takes(op, index, shape_of(source)):
                small = op.rebuilt(*op.operands[:index], source, *op.operands[index + 1 :])
                return replace(rewriter, op, build.broadcast_to(small, shape_of(op)))


def _unbroadcast(value: SSAValue) -> SSAValue | None:
    if isinstance(value.owner, nn.BroadcastOp):
        return value.owner.input
    array = array_of(value)
    return derived(compact(array), value) if array is not None and compact(array).shape != array.shape else None


def _takes(op: TensorOp, index: int, shape: Shape) -> bool:
    """Whether `op` can itself broadcast operand `index` from `shape`."""
    if isinstance(op, nn.AttentionOp):
        return index == 3
    if isinstance(op, nn.MatmulOp):
        return index < 2 and shape[-2:] == shape_of(op.operands[index])[-2:]
    return op.dialect_name() == "nn"


class ComposeSlices(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.SliceOp, rewriter: PatternRewriter) -> None:
        if op.shape == shape_of(op.input) and set(op.all_steps) <= {1} and set(op.starts) <= {0}:
            replace(rewriter, op, op.input)
        elif isinstance(inner := op.input.owner, nn.SliceOp) and op.input.has_one_use():
            axes = list(zip(inner.starts, inner.all_steps, op.starts, op.all_steps, strict=True))
            starts = [origin + start * stride for origin, stride, start, _ in axes]
            steps = [stride * step for _, stride, _, step in axes]
            replace(rewriter, op, op.rebuilt(inner.input, starts=starts, steps=steps if set(steps) != {1} else ()))


class TakeAsSlice(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.TakeOp, rewriter: PatternRewriter) -> None:
        indices, size = array_of(op.indices), shape_of(op.input)[op.axis]
        if indices is None or not indices.size or (np.diff(indices.ravel().astype(np.int64)) != 1).any():
            return
        first = int(indices.flat[0])
        counts_from_end = first < 0 and op.mode != "clip"
        start = size + first if counts_from_end else first
        if at_least(start, 0) and at_least(size, start + indices.size):
            replace(rewriter, op, build.reshape(build.narrow(op.input, op.axis, start, indices.size), shape_of(op)))


class AbsorbTranspose(RewritePattern):
    """matmul(a, transpose(b)) -> matmul(a, b) {transpose_rhs}"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.MatmulOp, rewriter: PatternRewriter) -> None:
        if not isinstance(view := op.rhs.owner, nn.TransposeOp):
            return
        *batch, rows, columns = range(len(view.axes))
        if view.axes == (*batch, columns, rows):
            replace(rewriter, op, op.rebuilt(op.lhs, view.input, op.bias, transpose_rhs=not op.transpose_rhs))


PATTERNS = (
    ComposeViews(),
    ComposeBroadcasts(),
    SinkBroadcast(),
    ComposeSlices(),
    TakeAsSlice(),
    AbsorbTranspose(),
)


@dataclass(frozen=True)
class FoldViews(ModulePass):
    """Merge or remove reshapes, transposes, broadcasts and slices."""

    name = "fold-views"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, *PATTERNS)
