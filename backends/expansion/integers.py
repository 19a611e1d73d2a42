"""The `quant` dialect's conversions, step for step as the reference backend defines them."""

from typing import Any

import numpy as np

from ...dialects import nn, quant
from ...dialects.tensors import Array
from ..reference.fixed_point import multiplier_and_shift
from .driver import Inexpressible, expands
from .floats import rounded
from .terms import Term


def centred(x: Term, zero_point: Term, dtype: Any = None) -> Term:
    """By default, in a type that is sure to hold the difference."""
    dtype = dtype or (np.int32 if x.dtype.itemsize < 4 or (x.dtype == np.int32 and zero_point.is_zero) else np.int64)
    return x.cast(dtype) if zero_point.is_zero else x.cast(dtype) - zero_point.cast(dtype)


def fits_int32(x: Term, zero_point: Term, ratio: Array) -> bool:
    """Whether (x - zero_point) * ratio does, for every x."""
    if zero_point.array is None:
        return False
    whole, zeros = np.iinfo(x.dtype), zero_point.array
    reach = max(whole.max - int(zeros.min()), int(zeros.max()) - whole.min)
    return reach <= 2**31 and reach * float(np.abs(ratio).max()) < 2**31 - 2**16


def saturated(op: quant.SaturatingOp, x: Term, zero_point: Term) -> Term:
    low, high = op.bounds
    x = x.cast(np.float64) if x.dtype.kind == "f" and op.dtype.itemsize > 2 else x
    x = x if zero_point.is_zero else x + zero_point.cast(x.dtype)
    return x.apply(nn.ClipOp, min=low, max=high).cast(op.dtype)


def _ratio(input_scale: Term, scale: Term) -> Array:
    if input_scale.array is None or scale.array is None:
        raise Inexpressible("its fixed-point scales are computed at run time, which --target relay avoids")
    return input_scale.array.astype(np.float64) / scale.array


def _rounding_shift(x: Term, amount: Any, ties: str) -> Term:
    amount = np.minimum(amount, 63)
    raised = x + (np.uint64(1) << amount.astype(np.uint64) >> np.uint64(1))
    if ties != "up":
        pull = (x < 0).cast(x.dtype) if ties == "away" else x.like(1) - ((x >> amount) & 1)
        raised = raised - (pull if (amount > 0).all() else pull * (amount > 0))
    return raised >> amount


def _fixed_point(x: Term, multiplier: Any, shift: Any, ties: str, is_wide: bool) -> Term:
    x, amount = x.cast(np.int64), 31 - np.asarray(shift, np.int64)
    if not is_wide or (amount <= 31).all():
        return _rounding_shift(x * multiplier, amount, ties)
    # The product needs more than 64 bits. Its lowest 31 only matter in whether they are all zero.
    low = (x & (2**31 - 1)) * multiplier
    high = ((x >> 31) * multiplier + (low >> 31)) * 2 + (low & (2**31 - 1)).minimum(1)
    wide = _rounding_shift(high, np.maximum(amount - 30, 0), ties)
    if (amount > 31).all():
        return wide
    return wide.where(Term(amount > 31), _rounding_shift(x * multiplier, amount, ties))


def _rescaled(x: Term, zero_point: Term, ratio: Array, ties: str) -> Term:
    return _fixed_point(centred(x, zero_point), *multiplier_and_shift(ratio), ties, x.dtype.itemsize == 8)


@expands(quant.CastHintOp, quant.StopFusionOp)
def _mark(op: quant.MarkOp, x: Term) -> Term:
    return x


@expands(quant.SimulatedQuantizeOp)
def _simulate(op: quant.SimulatedQuantizeOp, x: Term, *mapping: Term) -> Term:
    if not mapping:
        return x
    scale, zero = mapping[0], mapping[1].cast(np.float32)
    steps = rounded(x.cast(np.float32) / scale, op.ties)
    return (steps.maximum(zero.like(op.min) - zero).minimum(zero.like(op.max) - zero) * scale).cast(x.dtype)


@expands(quant.QuantizeOp)
def _quantize(op: quant.QuantizeOp, x: Term, scale: Term, zero_point: Term) -> Term:
    x = x.cast(np.float32)
    return saturated(op, rounded(x * (scale.like(1) / scale) if op.reciprocal else x / scale, op.ties), zero_point)


@expands(quant.DequantizeOp)
def _dequantize(op: quant.DequantizeOp, x: Term, scale: Term, zero_point: Term) -> Term:
    return centred(x, zero_point).cast(np.float32) * scale


@expands(quant.RequantizeOp)
def _requantize(op: quant.RequantizeOp, x: Term, input_scale: Term, input_zero: Term, scale: Term, zero: Term) -> Term:
    if op.arithmetic == "float32":
        return saturated(op, rounded(centred(x, input_zero).cast(np.float32) * (input_scale / scale), op.ties), zero)
    return saturated(op, _rescaled(x, input_zero, _ratio(input_scale, scale), op.ties), zero)


@expands(quant.QAddOp)
def _qadd(op: quant.QAddOp, *operands: Term) -> Term:
    scale, zero_point = operands[6:]

    def term(x: Term, own_scale: Term, own_zero: Term) -> Term:
        if op.arithmetic == "float32":
            return centred(x, own_zero).cast(np.float32) * (own_scale / scale)
        ratio = _ratio(own_scale, scale) * 2**op.FRACTION_BITS
        if not fits_int32(x, own_zero, ratio) or x.shape != op_shape:
            return _rescaled(x, own_zero, ratio, "up")
        mappings = own_scale, own_zero, scale / 2**op.FRACTION_BITS, np.int32(0)
        return x.apply(quant.RequantizeOp, *mappings, dtype="int32", arithmetic="fixed_point", ties="up").cast(np.int64)

    op_shape = Term(op).shape
    total = term(*operands[:3]) + term(*operands[3:6])
    if op.arithmetic == "float32":
        return saturated(op, rounded(total, op.ties), zero_point)
    return saturated(op, _rounding_shift(total, op.FRACTION_BITS, op.ties), zero_point)


@expands(quant.FixedPointMultiplyOp)
def _fixed_point_multiply(op: quant.FixedPointMultiplyOp, x: Term) -> Term:
    return _fixed_point(x, op.multiplier, op.shift, op.ties, x.dtype.itemsize == 8).cast(x.dtype)


@expands(quant.LookupOp)
def _lookup(op: quant.LookupOp, x: Term, table: Term) -> Term:
    return table.apply(nn.TakeOp, centred(x, x.like(np.iinfo(x.dtype).min)), axis=0, mode="clip")


@expands(quant.RangeScaleOp)
def _range_scale(op: quant.RangeScaleOp, low: Term, high: Term) -> Term:
    return ((high.maximum(0) - low.minimum(0)) / op.steps).maximum(op.SMALLEST)
