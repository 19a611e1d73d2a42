"""Take a softmax along its source's own axis, and recognise one that is spelled out.

    softmax(reshape(x), b)                  ->  reshape(softmax(x, a)), if the reshape leaves axis a whole, as b
    transpose(softmax(transpose(x), b))     ->  transpose(softmax(x, a))
    e / sum(e), with e = exp(x - max(x))    ->  softmax(x)

A reshape that only carries the axis past axes of size 1 is written as the transpose that it is.
"""

from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..dialects import graph, nn
from ..dialects.dims import Shape
from ..dialects.nn import build
from ..dialects.tensors import replace_dim
from .rewriting import replace, rewrite
from .rewriting.matching import is_op, maybe, through, wildcard
from .simplifying.views import reshaped_axis

SOURCE = wildcard()
RESHAPED = is_op(nn.SoftmaxOp, is_op(nn.ReshapeOp, through(SOURCE, nn.ReshapeOp)))
TRANSPOSE = is_op(nn.TransposeOp, SOURCE)
TRANSPOSED = is_op(nn.SoftmaxOp, TRANSPOSE)

MAX = is_op(nn.ReduceOp, SOURCE, kind="max")
ALIGNED_MAX = through(MAX, nn.ReshapeOp)
EXP = is_op(nn.ExpOp, SOURCE - maybe(nn.BroadcastOp, ALIGNED_MAX))
SUM = is_op(nn.ReduceOp, EXP, kind="sum")
ALIGNED_SUM = through(SUM, nn.ReshapeOp)
DIVISOR = maybe(nn.BroadcastOp, ALIGNED_SUM)
SPELLED_OUT = EXP / DIVISOR | EXP * (1 / DIVISOR)


class HoistAboveReshape(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.SoftmaxOp, rewriter: PatternRewriter) -> None:
        view = build.shape_of(op)
        for found in RESHAPED.matches(op):
            source = build.shape_of(found[SOURCE])
            if (axis := reshaped_axis(source, view, op.axis)) is None:
                continue
            softmax = nn.SoftmaxOp(found[SOURCE], axis=axis).result
            is_transpose = len(source) == len(view) and replace_dim(source, axis) == replace_dim(view, op.axis)
            moved = build.move_axis(softmax, axis, op.axis) if is_transpose else build.reshape(softmax, view)
            _replace_by_view(rewriter, op, moved)
            return


class HoistAboveTranspose(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.SoftmaxOp, rewriter: PatternRewriter) -> None:
        # With no view after it, the transpose is there to make the rows contiguous.
        if not any(isinstance(user, nn.ReshapeOp | nn.TransposeOp) for user in graph.users(op.result)):
            return
        if found := TRANSPOSED.match(op):
            axes = found.op(TRANSPOSE).axes
            _replace_by_view(rewriter, op, build.transpose(nn.SoftmaxOp(found[SOURCE], axis=axes[op.axis]), axes))


def _replace_by_view(rewriter: PatternRewriter, op: nn.SoftmaxOp, value: SSAValue) -> None:
    """Also merges the view into the views of its kind that follow it."""
    users, view = graph.users(op.result), value.owner
    replace(rewriter, op, value)
    for user in users:
        if isinstance(view, nn.TransposeOp) and isinstance(user, nn.TransposeOp):
            replace(rewriter, user, build.transpose(view.input, [view.axes[axis] for axis in user.axes]))
        elif isinstance(view, nn.ReshapeOp | nn.TransposeOp) and isinstance(user, nn.ReshapeOp):
            source = build.shape_of(view.input)
            if isinstance(view, nn.ReshapeOp) or (user.shape == source and _keeps_order(view.axes, source)):
                replace(rewriter, user, build.reshape(view.input, user.shape))


def _keeps_order(axes: tuple[int, ...], shape: Shape) -> bool:
    wide = [axis for axis in axes if shape[axis] != 1]
    return wide == sorted(wide)


class RecogniseSpelledOut(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.DivOp | nn.MulOp, rewriter: PatternRewriter) -> None:
        if not (found := SPELLED_OUT.match(op)):
            return
        shape, axes = build.shape_of(found[SOURCE]), found.op(SUM).axes
        if (
            len(axes) != 1
            or found.op(MAX).axes != axes
            or not shape == build.shape_of(found[EXP]) == build.shape_of(op)
        ):
            return
        # Without keepdims, a reduction may broadcast back along the wrong axis.
        reduced = (build.shape_of(found[aligned]) for aligned in (ALIGNED_MAX, ALIGNED_SUM))
        if all((1,) * (len(shape) - len(own)) + own == replace_dim(shape, axes[0], 1) for own in reduced):
            replace(rewriter, op, nn.SoftmaxOp(found[SOURCE], axis=axes[0]))


@dataclass(frozen=True)
class CanonicalizeSoftmax(ModulePass):
    name = "canonicalize-softmax"
    PROMISE: ClassVar[str] = "float"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, RecogniseSpelledOut(), HoistAboveReshape(), HoistAboveTranspose())
