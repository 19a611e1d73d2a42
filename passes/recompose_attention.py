"""Turn spelled-out attention into `nn.attention`, on the tensors that the linear layers give and take.

    softmax(mask(scale * split(q) @ split(k)^T)) @ split(v)  ->  split(attention(q, k, v, mask))

The scale may stand on the queries, the keys or the scores. Sums and fills become one additive mask. A row that is
-inf throughout gives zeros, as in torch, where a plain softmax gives NaN.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..dialects import graph, nn
from ..dialects.dims import Shape, product
from ..dialects.nn import build
from ..dialects.nn.build import shape_of
from . import fold_identities, fold_views
from .canonicalize_softmax import RecogniseSpelledOut
from .fold_constants import FoldConstant
from .rewriting import replace, rewrite
from .rewriting.matching import is_op, scalar, wildcard
from .simplifying.scalars import (
    affine_step,
)
from .simplifying.scores import Scores, additive_mask, is_additive, keeps_matrices, read_scores
from .simplifying.views import LONGEST_CHAIN, View, replay
from .simplifying.weights import is_weight

_weights = wildcard()
NAN_AS_ZERO = is_op(nn.WhereOp, is_op(nn.NotEqualOp, _weights, _weights), scalar(0), _weights)


def _scores_behind(weights: SSAValue) -> Scores | None:
    readers = 1
    for _ in range(LONGEST_CHAIN):
        op = weights.owner
        if len(graph.users(weights)) != readers:
            return None
        if isinstance(op, nn.SoftmaxOp):
            return read_scores(op.input) if op.axis == len(shape_of(op)) - 1 else None
        if isinstance(op, nn.ReshapeOp) and keeps_matrices(op):
            weights, readers = op.input, 1
        elif found := NAN_AS_ZERO.match(weights):
            weights, readers = found[_weights], 2
        else:
            return None
    return None


def _unscaled(value: SSAValue) -> tuple[SSAValue, list[View], float]:
    """A source, views of it and a positive factor that together give `value`."""
    chain: list[View] = []
    factor = 1.0
    for _ in range(LONGEST_CHAIN):
        step = affine_step(op := value.owner)
        if isinstance(op, View):
            value, chain = op.input, [op, *chain]
        # A product after a cast is how Relay spells a dequantize.
        elif step and step.factor > 0 and not step.offset and not isinstance(step.input.owner, nn.CastOp):
            value, factor = step.input, factor * step.factor
        else:
            break
    return value, chain, factor


def _count_heads(batch: Shape, query: SSAValue, source: SSAValue) -> int:
    """Any divisor of the batch is right. The model's own number lets the views around the attention cancel."""
    shape, matrix = shape_of(source), shape_of(query)[-2:]
    if len(batch) >= 2:
        heads = batch[-1]
    elif len(shape) == 4 and shape[-2:] == matrix:
        heads = shape[1]
    else:
        heads = shape[-1] // matrix[1] if shape else 1
    return heads if isinstance(heads, int) and heads > 0 and product(batch) % heads == 0 else 1


def _merge_heads(x: SSAValue, own: Shape, batch: Shape, is_transposed: bool) -> SSAValue:
    matrix = shape_of(x)[-2:]
    x = build.reshape(build.broadcast_to(x, (*own, *matrix)), (*batch, *matrix))
    x = build.transpose(x, (0, 3, 1, 2) if is_transposed else (0, 2, 1, 3))
    size, tokens, heads, width = shape_of(x)
    return build.reshape(x, (size, tokens, heads * width))


class RecomposeProducts(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.MatmulOp, rewriter: PatternRewriter) -> None:
        # v @ weights^T is the transpose of the usual product.
        is_flipped = op.transpose_rhs and _scores_behind(op.rhs) is not None
        weights, value = (op.rhs, op.lhs) if is_flipped else (op.lhs, op.rhs)
        if (
            op.bias is not None
            or is_weight(value)
            or not (scores := _scores_behind(weights))
            or not is_additive(scores)
        ):
            return
        first, (*own, rows, _) = scores.product, shape_of(weights)
        widths = shape_of(first.lhs)[-1], shape_of(value)[-2 if op.transpose_rhs else -1]
        if product(own) != product(shape_of(op)[:-2]) or not all(isinstance(width, int) and width for width in widths):
            return
        (q, q_views, q_factor), (k, k_views, k_factor) = _unscaled(first.lhs), _unscaled(first.rhs)
        first_batch = shape_of(first)[:-2]
        heads = _count_heads(first_batch, first.lhs, q)
        batch = product(first_batch) // heads, heads
        attention = nn.AttentionOp(
            _merge_heads(replay(q, q_views), first_batch, batch, False),
            _merge_heads(replay(k, k_views), first_batch, batch, not first.transpose_rhs),
            _merge_heads(value, shape_of(op)[:-2], batch, op.transpose_rhs),
            additive_mask(scores, batch),
            heads=heads,
            scale=float(np.float32(scores.scale * q_factor * k_factor)),
        )
        split = build.reshape(attention, (batch[0], rows, heads, widths[1]))
        replace(
            rewriter,
            op,
            build.reshape(build.transpose(split, (0, 2, 3, 1) if is_flipped else (0, 2, 1, 3)), shape_of(op)),
        )


@dataclass(frozen=True)
class RecomposeAttention(ModulePass):
    """Recognize attention, with its heads, scale and masks."""

    name = "recompose-attention"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(
            op,
            FoldConstant(),
            *fold_views.PATTERNS,
            *fold_identities.PATTERNS,
            RecogniseSpelledOut(),
            RecomposeProducts(),
        )
