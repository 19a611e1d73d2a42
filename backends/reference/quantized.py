"""The `quant` dialect's conversions and layers."""

import math
from typing import Any

import numpy as np

from ...dialects import quant
from ...dialects.tensors import Array
from .elementwise import round_float
from .fixed_point import fixed_point_multiply, multiplier_and_shift, rounding_shift
from .interpreter import define
from .products import matmul, merge_heads, multiply, split_heads
from .windows import channels_first, convolve, window_counts, window_sums


def centred(x: Array, zero_point: Array) -> Array:
    return x.astype(np.int64) - zero_point.astype(np.int64)


def saturate(op: quant.SaturatingOp, rounded: Array, zero_point: Any) -> Array:
    low, high = op.bounds
    return np.fmin(np.fmax(rounded.astype(np.float64) + zero_point, low), high)


def rescale(op: quant.RescalingOp, x: Array, input_scale: Array, scale: Array, zero_point: Array) -> Array:
    """`x` is already centred."""
    if op.arithmetic == "float32":
        rounded = round_float(x.astype(np.float32) * (input_scale / scale), op.ties)
    else:
        rounded = fixed_point_multiply(x, *multiplier_and_shift(input_scale.astype(np.float64) / scale), op.ties)
    return saturate(op, rounded, zero_point)


@define(quant.CastHintOp, quant.StopFusionOp)
def _mark(op: quant.MarkOp, x: Array) -> Array:
    return x


@define(quant.SimulatedQuantizeOp)
def _simulate(op: quant.SimulatedQuantizeOp, x: Array, *mapping: Array) -> Array:
    if not mapping:
        return x
    scale, zero = mapping[0], mapping[1].astype(np.float32)
    return np.clip(round_float(x / scale, op.ties), op.min - zero, op.max - zero) * scale


@define(quant.QuantizeOp)
def _quantize(op: quant.QuantizeOp, x: Array, scale: Array, zero_point: Array) -> Array:
    x = x.astype(np.float32)
    return saturate(op, round_float(x * (1 / scale) if op.reciprocal else x / scale, op.ties), zero_point)


@define(quant.DequantizeOp)
def _dequantize(op: quant.DequantizeOp, x: Array, scale: Array, zero_point: Array) -> Array:
    return centred(x, zero_point).astype(np.float32) * scale


@define(quant.RequantizeOp)
def _requantize(op: quant.RequantizeOp, x: Array, input_scale: Array, input_zero: Array, *mapping: Array) -> Array:
    return rescale(op, centred(x, input_zero), input_scale, *mapping)


@define(quant.QAddOp)
def _qadd(op: quant.QAddOp, *operands: Array) -> Array:
    scale, zero_point = operands[6:]

    def term(x: Array, own_scale: Array, own_zero: Array) -> Array:
        if op.arithmetic == "float32":
            return centred(x, own_zero).astype(np.float32) * (own_scale / scale)
        ratio = own_scale.astype(np.float64) / scale * 2**op.FRACTION_BITS
        return fixed_point_multiply(centred(x, own_zero), *multiplier_and_shift(ratio), "up")

    total = term(*operands[:3]) + term(*operands[3:6])
    if op.arithmetic == "float32":
        return saturate(op, round_float(total, op.ties), zero_point)
    return saturate(op, rounding_shift(total, op.FRACTION_BITS, op.ties), zero_point)


@define(quant.FixedPointMultiplyOp)
def _fixed_point_multiply(op: quant.FixedPointMultiplyOp, x: Array) -> Array:
    return fixed_point_multiply(x, op.multiplier, op.shift, op.ties)


@define(quant.LookupOp)
def _lookup(op: quant.LookupOp, x: Array, table: Array) -> Array:
    return table[x.astype(np.int32) - np.iinfo(x.dtype).min]


@define(quant.RangeScaleOp)
def _range_scale(op: quant.RangeScaleOp, low: Array, high: Array) -> Array:
    return np.maximum((np.maximum(high, 0) - np.minimum(low, 0)) / np.float32(op.steps), op.SMALLEST)


@define(quant.QConvOp, quant.QConvTransposeOp)
def _qconv(op: quant.IntegerConvOp, x: Array, weight: Array, zero_point: Array, bias: Array | None = None) -> Array:
    x = centred(channels_first(op, x), zero_point.reshape(-1, *[1] * (x.ndim - 2)))
    return convolve(op, x, weight, bias)


@define(quant.QMatmulOp)
def _qmatmul(op: quant.QMatmulOp, lhs: Array, rhs: Array, zero_point: Array, bias: Array | None = None) -> Array:
    return multiply(op, centred(lhs, zero_point), rhs, bias)


@define(quant.QMeanOp)
def _qmean(op: quant.QMeanOp, x: Array, input_scale: Array, input_zero: Array, *mapping: Array) -> Array:
    count = np.float32(math.prod(x.shape[axis] for axis in op.axes))
    return rescale(op, centred(x, input_zero).sum(op.axes, keepdims=op.keepdims), input_scale / count, *mapping)


@define(quant.QAvgPoolOp)
def _qavg_pool(op: quant.QAvgPoolOp, x: Array, input_scale: Array, input_zero: Array, *mapping: Array) -> Array:
    counts = np.maximum(window_counts(op, op.count_padding), 1).astype(np.float32)
    return rescale(op, window_sums(op, centred(x, input_zero)), input_scale / counts, *mapping)


@define(quant.QAttentionOp)
def _qattention(op: quant.QAttentionOp, *operands: Array) -> Array:
    (query, key, value), scale = (split_heads(x, op.heads) for x in operands[:3]), operands[3]
    scores = matmul(query, key.mT).astype(np.float32) * scale[:, None, None]
    if op.mask:
        scores = scores + operands[4].astype(np.float32)
    exponent = np.fmax((scores - scores.max(-1, keepdims=True)) * np.float32(math.log2(math.e)), -30)
    whole = np.floor(exponent)
    power = np.polyval(np.array(op.CUBIC, np.float32), exponent - whole)
    weights = power.astype(np.int32) >> -whole.astype(np.int32)
    total = np.maximum(weights.sum(-1, keepdims=True), 1).astype(np.float32)
    rounded = (weights + op.dither(weights.shape[-1])) >> 7
    return merge_heads(matmul(rounded, value).astype(np.float32) * (np.float32(128) / total))
