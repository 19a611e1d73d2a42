"""The `quant` ops that work on whole rows, step for step as the reference backend defines them."""

import math

import numpy as np

from ...dialects import nn, quant
from ...dialects.nn import build
from ..reference.softmax import LEAST_TOTAL, STEP_BITS, tables
from .driver import expands
from .floats import merge_heads, split_heads
from .integers import saturated
from .terms import Term


@expands(quant.QSoftmaxOp)
def _qsoftmax(op: quant.QSoftmaxOp, x: Term, mask: Term | None = None) -> Term | None:
    if not isinstance(length := x.shape[op.axis], int):
        return None
    table, x = tables(op.input_scale, op.scale, length), x.cast(np.int32)
    distance = (x if mask is None else x.where(mask, -128)).reduce("max", op.axis) - x
    distance = distance if mask is None else distance.where(mask, 256)
    weights, rests, scaled = (
        Term(np.append(entries, 0)).apply(nn.TakeOp, distance, axis=0, mode="clip") for entries in table.by_distance()
    )
    total = (weights.reduce("sum", op.axis) + (rests.reduce("sum", op.axis) >> table.rest_bits)).maximum(LEAST_TOTAL)
    gain = ((total >> 1) + table.numerator) // total
    steps = (((weights + 2**14) >> 15) * gain + 2 ** (15 + STEP_BITS)) >> (16 + STEP_BITS)
    if table.least_unsaturated > LEAST_TOTAL:
        exact = (scaled.minimum(total >> 5) * (total.like(2**62) // (total >> 4)) + 2**51) >> 52
        steps = exact.where(total < table.least_unsaturated, steps)
    return saturated(op, steps, Term(np.int64(op.zero_point)))


@expands(quant.QNormalizeOp)
def _qnormalize(op: quant.QNormalizeOp, x: Term) -> Term:
    x, length = x.cast(np.int64), x.shape[-1]
    total = x.reduce("sum", -1)
    spread = (x * x).reduce("sum", -1) * length - total * total + op.epsilon
    # The float root is off by one at most.
    root = spread.cast(np.float64).apply(nn.SqrtOp).cast(np.int64)
    root = root - (root * root > spread).cast(np.int64) + (spread >= (root + 1) * (root + 1)).cast(np.int64)
    return (((x * length - total) * (x.like(2**46) // root.maximum(1)) + 2**29) >> 30).cast(np.int32)


@expands(quant.QAttentionOp)
def _qattention(op: quant.QAttentionOp, *operands: Term) -> Term:
    (query, key, value), zero = (split_heads(x, op.heads) for x in operands[:3]), np.int32(0)
    scores = query.apply(quant.QMatmulOp, key, zero, transpose_rhs=True).cast(np.float32)
    scores = scores * operands[3].apply(nn.ReshapeOp, shape=[op.heads, 1, 1])
    if op.mask:
        scores = scores + operands[4].cast(np.float32)
    exponent = (scores - scores.reduce("max", 3)) * math.log2(math.e)
    exponent = exponent.where(exponent > -30, -30)
    whole = exponent.apply(nn.FloorOp)
    power, fraction = whole.like(op.CUBIC[0]), exponent - whole
    for coefficient in op.CUBIC[1:]:
        power = power * fraction + coefficient
    weights = power.cast(np.int32) >> whole.apply(nn.NegOp).cast(np.int32)
    total = weights.reduce("sum", 3).maximum(1).cast(np.float32)
    dither = Term(op.dither(key.shape[2])).apply(build.narrow, 0, 0, key.shape[2]).cast(np.int32)
    mixed = ((weights + dither) >> 7).cast(np.int16).apply(quant.QMatmulOp, value, zero)
    return merge_heads(mixed.cast(np.float32) * (total.like(128) / total))
