"""Give every linear layer one form: [..., k] by a contiguous constant of [n, k], with `transpose_rhs` and a bias.

reshape(matmul(reshape(x), broadcast(transpose(w)))) + b  ->  matmul(x, w, b) {transpose_rhs}
slices of one wide layer, such as a packed Q, K and V     ->  a layer for each slice
"""

import math
from dataclasses import dataclass
from typing import TypeGuard

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from ..dialects import graph, nn
from ..dialects.dims import Dim, Expr, at_least, product
from ..dialects.nn import build
from ..dialects.nn.build import array_of, shape_of
from ..dialects.tensors import Array, info
from . import fold_views
from .fold_affine import FoldOffset
from .fold_constants import FoldConstant
from .rewriting import replace, rewrite
from .simplifying.views import View, source_axis
from .simplifying.weights import compact, contiguous, derived, is_weight


def _is_linear(op: object) -> TypeGuard[nn.MatmulOp]:
    return isinstance(op, nn.MatmulOp) and is_weight(op.rhs) and len(shape_of(op.rhs)) == 2


class OrientWeight(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.MatmulOp, rewriter: PatternRewriter) -> None:
        if not isinstance(constant := op.rhs.owner, nn.ConstantOp):
            return
        array, is_transposed = constant.array, op.transpose_rhs
        if math.prod(compact(array).shape[:-2]) != 1 or 0 in array.shape:
            return
        matrix = array[(0,) * (array.ndim - 2)]
        matrix = matrix if is_transposed else matrix.T
        is_laid_out = matrix.flags.c_contiguous or not all(matrix.strides)
        if is_laid_out and is_transposed and array.ndim == 2:
            return
        weight = derived(matrix if is_laid_out else contiguous(matrix), op.rhs)
        rewriter.insert(graph.detached_ops([weight]), InsertPoint.before(constant))
        # Layers that share a weight go on sharing it.
        for user in graph.users(op.rhs):
            if isinstance(user, nn.MatmulOp) and user.rhs is constant.result and user.transpose_rhs == is_transposed:
                layer = user.rebuilt(user.lhs, weight, user.bias, transpose_rhs=True)
                replace(rewriter, user, build.broadcast_to(layer, shape_of(user)))


def _keeps_rows(view: View) -> bool:
    rank, source_rank = len(shape_of(view)), len(shape_of(view.input))
    return source_rank >= 2 and source_axis(view, rank - 1) == source_rank - 1


class SinkViews(RewritePattern):
    """view(linear(view(x))) -> view(view(linear(x))), where the two views may cancel."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.MatmulOp, rewriter: PatternRewriter) -> None:
        if not _is_linear(op) or not isinstance(view := op.lhs.owner, View) or not _keeps_rows(view):
            return
        if not all(isinstance(user, View) for user in graph.users(op.result)):
            return
        layer = op.rebuilt(view.input, *op.operands[1:])
        replace(
            rewriter,
            op,
            view.rebuilt(layer) if isinstance(view, nn.TransposeOp) else build.reshape(layer, shape_of(op)),
        )


def _sliced_elements(value: SSAValue, depth: int = 2) -> Dim | None:
    """How many elements of `value` are read, if all readers are slices, behind at most `depth` views."""
    total: Dim = 0
    for user in graph.users(value):
        if isinstance(user, nn.SliceOp):
            total += product(user.shape)
        elif isinstance(user, View) and depth and (part := _sliced_elements(user.result, depth - 1)) is not None:
            total += part
        else:
            return None
    return total


class SplitPacked(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.SliceOp, rewriter: PatternRewriter) -> None:
        source, axes = op.input, tuple(range(len(op.shape)))
        if isinstance(view := source.owner, nn.TransposeOp):
            source, axes = view.input, view.axes
        shape = shape_of(source)
        layer = source.owner.input.owner if isinstance(source.owner, nn.ReshapeOp) else source.owner
        if not _is_linear(layer) or not layer.transpose_rhs:
            return
        weight, bias = array_of(layer.rhs), array_of(layer.bias)
        if weight is None or (bias is None) != (layer.bias is None):
            return
        cuts = [(op.starts[axis], op.shape[axis], op.all_steps[axis]) for axis in map(axes.index, range(len(axes)))]
        first = next((axis for axis in range(len(shape)) if product(shape[axis:]) == len(weight)), None)
        if first is None or cuts[:first] != [(0, size, 1) for size in shape[:first]]:
            return
        if any(isinstance(part, Expr) for cut in cuts[first:] for part in cut) or 0 in op.shape:
            return
        read = _sliced_elements(layer.result)
        if read is None or not at_least(product(shape_of(layer)), read):
            return

        def part(array: Array, origin: SSAValue | None) -> SSAValue:
            rows = array.reshape(*info(source).sizes[first:], *array.shape[1:])
            rows = rows[tuple(slice(start, None, step) for start, _, step in cuts[first:])]
            rows = rows[tuple(slice(size) for _, size, _ in cuts[first:])]
            return derived(rows.reshape(-1, *array.shape[1:]), origin)

        narrow = layer.rebuilt(layer.lhs, part(weight, layer.rhs), None if bias is None else part(bias, layer.bias))
        replace(rewriter, op, build.transpose(build.reshape(narrow, [size for _, size, _ in cuts]), axes))


@dataclass(frozen=True)
class RecomposeLinear(ModulePass):
    """Recognize linear layers, and split packed ones."""

    name = "recompose-linear"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, FoldConstant(), *fold_views.PATTERNS, OrientWeight(), FoldOffset(), SinkViews(), SplitPacked())
