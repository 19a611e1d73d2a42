"""Move transposes down through ops that do not care about the order of axes, until they meet and cancel.

    transpose(relu(transpose(x)))  ->  relu(x)

This makes a channels-last model, whose convs the frontends wrap in transposes, channels first throughout.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..dialects import nn
from ..dialects.base import TensorOp
from ..dialects.nn import build
from ..dialects.nn.build import shape_of
from . import fold_views
from .fold_constants import FoldConstant
from .rewriting import replace, rewrite


def _common_axes(op: TensorOp) -> tuple[int, ...] | None:
    """The permutation that all operands but vectors have been through, if moving it adds no transpose."""
    views = [operand.owner for operand in op.operands if isinstance(operand.owner, nn.TransposeOp)]
    others = [operand for operand in op.operands if not isinstance(operand.owner, nn.TransposeOp)]
    if len({view.axes for view in views}) != 1 or not any(_is_only_read_by(view, op) for view in views):
        return None
    rank = len(views[0].axes)
    are_vectors = all(
        sum(size != 1 for size in shape_of(other)) <= 1 and len(shape_of(other)) <= rank for other in others
    )
    return views[0].axes if are_vectors else None


def _is_only_read_by(view: nn.TransposeOp, op: TensorOp) -> bool:
    return all(use.operation is op for use in view.result.uses)


class SinkTranspose(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.ElementwiseOp | nn.ConcatOp | nn.PadOp, rewriter: PatternRewriter) -> None:
        if (axes := _common_axes(op)) is None:
            return
        rank, inverse = len(axes), list(map(axes.index, range(len(axes))))

        def before(operand: SSAValue) -> SSAValue:
            if isinstance(view := operand.owner, nn.TransposeOp):
                return view.input
            shape = (1,) * (rank - len(shape_of(operand))) + shape_of(operand)
            return build.reshape(operand, [shape[axis] for axis in inverse]) if shape_of(operand) else operand

        changes = {}
        if isinstance(op, nn.ConcatOp):
            changes["axis"] = axes[op.axis]
        if isinstance(op, nn.PadOp):
            changes["padding"] = [op.padding[side + axis] for side in (0, rank) for axis in inverse]
        replace(rewriter, op, build.transpose(op.rebuilt(*map(before, op.operands), **changes), axes))


class SinkThroughReduce(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.ReduceOp, rewriter: PatternRewriter) -> None:
        if not isinstance(view := op.input.owner, nn.TransposeOp):
            return
        reduced = sorted(view.axes[axis] for axis in op.axes)
        # Where the rest keeps its order, nothing is left to transpose.
        if (wide := [axis for axis in view.axes if axis not in reduced]) == sorted(wide):
            replace(rewriter, op, build.reshape(op.rebuilt(view.input, axes=reduced), shape_of(op)))


@dataclass(frozen=True)
class SinkTransposes(ModulePass):
    """Move transposes past elementwise ops, pads, concats and reductions, so that they cancel."""

    name = "sink-transposes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, FoldConstant(), *fold_views.PATTERNS, SinkTranspose(), SinkThroughReduce())
