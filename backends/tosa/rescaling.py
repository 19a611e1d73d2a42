"""Conversions, on `tosa.rescale`. What does not fit its 32 bits is declined, and so spelled out in int64."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from ...dialects import nn, quant
from ...dialects.tensors import Array, info
from ..expansion import Inexpressible
from ..reference.fixed_point import multiplier_and_shift
from .writer import REMEDY, Emitters, Source, Value, Writer, carrier

_SHIFTS = 2, 62
_SAFE = 2**30


def _constants(*operands: Source) -> list[Array]:
    arrays = [x for x in operands if not isinstance(x, Value)]
    if len(arrays) < len(operands):
        raise Inexpressible(f"its scales are computed at run time; {REMEDY}")
    return arrays


def require_fixed_point(op: quant.RescalingOp) -> None:
    if op.arithmetic != "fixed_point":
        raise Inexpressible(f"it rescales in floats; {REMEDY}")


def rescale(
    writer: Writer, x: Source, input_zero: Array, ratio: Array, dtype: DTypeLike = np.int32, zero: Any = 0
) -> Value:
    """round((x - input_zero) * ratio) + zero, with ties up, saturated. Only an int8 result may have a `zero`."""
    if input_zero.size > 1 or (input_zero.any() and not (x.dtype == np.int8 and -128 <= input_zero.item() < 128)):
        x, input_zero = writer.binary("sub", writer.cast(x, np.int32), input_zero), np.zeros(())
    if (ratio < 0).any():
        centred = writer.binary("sub", writer.cast(x, np.int32), input_zero)
        x, input_zero = writer.binary("mul", centred, np.sign(ratio)), np.zeros(())
    ratio = np.abs(ratio).reshape((1,) * (len(x.shape) - ratio.ndim) + ratio.shape)
    # The axes along which the ratio varies go last, as one axis of channels.
    order = sorted(x.order if isinstance(x, Value) else range(x.ndim), key=lambda axis: ratio.shape[axis] != 1)
    x = writer.arranged(x, order)
    multiplier, shift = multiplier_and_shift(ratio.transpose(order).ravel())
    amount, shape = 31 - shift, x.shape
    operands = (
        x
        if ratio.size in (1, shape[-1:] and shape[-1])
        else writer.reshaped(x, [math.prod(shape) // ratio.size, ratio.size]),
        np.where(amount > _SHIFTS[1], 0, multiplier).astype(np.int32),
        np.minimum(amount, _SHIFTS[1]).astype(np.int8),
        *(np.asarray(point).astype(kind).reshape(1) for point, kind in ((input_zero, x.dtype), (zero, dtype))),
    )
    options = {"scale32": "true", "rounding_mode": "#tosa.rounding_mode<SINGLE_ROUND>"}
    options |= {"per_channel": str(ratio.size > 1).lower(), "input_unsigned": "false", "output_unsigned": "false"}
    return writer.reshaped(writer.op("rescale", operands, operands[0].shape, dtype, **options), shape).viewed(order)


def _reach(value: SSAValue, zero: Array) -> int:
    """The greatest |value - zero| that any input can give."""
    whole, owner = np.iinfo(info(value).dtype), value.owner
    low, high = owner.bounds if isinstance(owner, quant.SaturatingOp) else (whole.min, whole.max)
    return max(high - int(zero.min()), int(zero.max()) - low)


def _limited(writer: Writer, value: SSAValue, x: Source, zero: Array, ratio: Array) -> Source | None:
    """x, clipped where its rescaled size would pass 2^30, if 32 bits can do that."""
    reach, ratio = _reach(value, zero), np.abs(ratio)
    if x.dtype.itemsize > 4 or reach > 2**31 or ratio.max() >= _SAFE / 4:
        return None
    if reach * ratio.max() <= _SAFE:
        return x
    bound = np.minimum(_SAFE // np.maximum(ratio, 2.0**-40), 2**31 - 1)
    return (
        None
        if zero.any()
        else writer.binary("minimum", writer.binary("maximum", writer.cast(x, np.int32), -bound), bound)
    )


def _saturated(
    writer: Writer, op: quant.SaturatingOp, x: Source, input_zero: Array, ratio: Array, zero: Array
) -> Source:
    dtype = carrier(op.dtype)
    if not zero.any() or (dtype == np.int8 and zero.size == 1 and -128 <= zero.item() < 128):
        return writer.clipped(rescale(writer, x, input_zero, ratio, dtype, zero.flat[0]), *op.bounds)
    shifted = writer.binary("add", rescale(writer, x, input_zero, ratio), zero)
    return writer.cast(writer.clipped(shifted, *op.bounds), dtype)


def _span(op: quant.SaturatingOp, zero: Array) -> int:
    """Past this many steps from the zero point, the result is saturated."""
    return max(op.bounds[1] - int(zero.min()), int(zero.max()) - op.bounds[0])


def _requantize(writer: Writer, op: quant.RequantizeOp, x: Source, *mappings: Source) -> Source | None:
    require_fixed_point(op)
    input_scale, input_zero, scale, zero = _constants(*mappings)
    ratio = input_scale.astype(np.float64) / scale
    if op.ties != "up" or op.dtype == np.uint32 or _span(op, zero) >= _SAFE // 2:
        return None
    limited = _limited(writer, op.input, x, input_zero, ratio)
    return None if limited is None else _saturated(writer, op, limited, input_zero, ratio, zero)


def _qadd(writer: Writer, op: quant.QAddOp, *operands: Source) -> Source | None:
    """A term past 2^30 saturates the sum whatever a far smaller one adds, so it can be clipped there."""
    require_fixed_point(op)
    (scale, zero), unit, terms, reaches = _constants(*operands[6:]), 2**op.FRACTION_BITS, [], []
    for first in (0, 3):
        own_scale, own_zero = _constants(*operands[first + 1 : first + 3])
        ratio = own_scale.astype(np.float64) / scale * unit
        terms.append((op.operands[first], operands[first], own_zero, ratio))
        reaches.append(_reach(op.operands[first], own_zero) * np.abs(ratio).max())
    fits = min(reaches) + _span(op, zero) * unit < _SAFE // 2
    if (
        op.ties != "up"
        or not fits
        or any(np.broadcast_shapes(x.shape, z.shape, r.shape) != x.shape for _, x, z, r in terms)
    ):
        return None
    parts = []
    for term in terms:
        if (limited := _limited(writer, *term)) is None:
            return None
        parts.append(rescale(writer, limited, *term[2:]))
    return _saturated(writer, op, writer.elementwise("add", parts), np.zeros(()), np.asarray(1 / unit), zero)


def _quantize(writer: Writer, op: quant.QuantizeOp, x: Source, *mapping: Source) -> Source:
    scale, zero = _constants(*mapping)
    is_product = op.reciprocal or (np.frexp(scale)[0] == 0.5).all()
    if not is_product or op.ties != "even" or (span := _span(op, zero)) > _SAFE // 2:
        raise Inexpressible(f"it only multiplies by a reciprocal, and rounds ties to even; {REMEDY}")
    steps = writer.binary("mul", writer.cast(x, np.float32), 1 / scale)
    # With IGNORE, NaN gives the lower bound.
    steps = writer.cast(writer.clipped(steps, -2 * span, 2 * span, nan_mode="#tosa.nan_mode<IGNORE>"), np.int32)
    return writer.cast(writer.clipped(writer.binary("add", steps, zero), *op.bounds), carrier(op.dtype))


def _refuse(writer: Writer, op: nn.TensorOp, *operands: Source) -> None:
    raise Inexpressible(f"it computes in floats; {REMEDY}")


EMITTERS: Emitters = {
    quant.QuantizeOp: _quantize,
    quant.RequantizeOp: _requantize,
    quant.QAddOp: _qadd,
    **dict.fromkeys((quant.QAttentionOp, quant.RangeScaleOp, quant.SimulatedQuantizeOp), _refuse),
}
