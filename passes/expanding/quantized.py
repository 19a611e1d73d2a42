"""Conversions between representations, as the elementwise steps that define them."""

import numpy as np
from xdsl.ir import SSAValue

from ...backends.reference.fixed_point import multiplier_and_shift
from ...dialects import cpu, nn, quant
from ...dialects.base import Operand, as_value
from ...dialects.nn.build import array_of, cast, like
from ...dialects.tensors import Array, info
from .registry import expands

FLOAT32 = np.float32


def centred(x: Operand, zero_point: SSAValue) -> SSAValue:
    """x - zero_point, in a type that holds it."""
    x, zero = as_value(x), array_of(zero_point)
    is_narrow = info(x).dtype.itemsize < 4
    if zero is not None and not zero.any():
        return cast(x, np.int32) if is_narrow else x
    dtype = np.int32 if is_narrow else np.int64
    return nn.SubOp(cast(x, dtype), cast(zero_point, dtype)).result


def saturate(op: quant.SaturatingOp, x: Operand, zero_point: SSAValue, ties: str) -> Operand:
    zero = array_of(zero_point)
    if zero is not None and (zero.astype(op.dtype) == zero).all():  # its type then tells the kernel that it is small
        zero_point = as_value(zero.astype(op.dtype))
    return cpu.SaturateOp(x, zero_point, dtype=op.dtype, min=op.min, max=op.max, ties=ties)


def times(x: Operand, ratio: Array, ties: str) -> Operand:
    """round(x * ratio) in fixed point."""
    multiplier, shift = multiplier_and_shift(ratio)
    return cpu.RescaleOp(x, multiplier.astype(np.int32), shift.astype(np.int32), ties=ties)


def ratios(*scales: SSAValue) -> list[Array] | None:
    """Each scale over the last, in float64; None unless all are constants."""
    arrays = [array for scale in scales if (array := array_of(scale)) is not None]
    return [array.astype(np.float64) / arrays[-1] for array in arrays[:-1]] if len(arrays) == len(scales) else None


def _float_term(x: SSAValue, own_scale: SSAValue, own_zero: SSAValue, scale: SSAValue) -> Operand:
    return nn.MulOp(cast(centred(x, own_zero), FLOAT32), nn.DivOp(own_scale, scale))


@expands(quant.CastHintOp, quant.StopFusionOp)
def _mark(op: quant.MarkOp, x: SSAValue) -> Operand:
    return x


@expands(quant.SimulatedQuantizeOp)
def _simulate(op: quant.SimulatedQuantizeOp, x: SSAValue, *mapping: SSAValue) -> Operand | None:
    if not mapping or info(x).dtype != FLOAT32:
        return None if mapping else x
    scale, zero = mapping[0], cast(mapping[1], FLOAT32)
    low, high = (nn.SubOp(FLOAT32(bound), zero) for bound in (op.min, op.max))
    return nn.MulOp(nn.MinOp(nn.MaxOp(nn.RoundOp(nn.DivOp(x, scale), ties=op.ties), low), high), scale)


@expands(quant.QuantizeOp)
def _quantize(op: quant.QuantizeOp, x: SSAValue, scale: SSAValue, zero_point: SSAValue) -> Operand:
    x = cast(x, FLOAT32)
    steps = nn.MulOp(x, nn.DivOp(FLOAT32(1), scale)) if op.reciprocal else nn.DivOp(x, scale)
    return saturate(op, steps, zero_point, op.ties)


@expands(quant.DequantizeOp)
def _dequantize(op: quant.DequantizeOp, x: SSAValue, scale: SSAValue, zero_point: SSAValue) -> Operand:
    return nn.MulOp(cast(centred(x, zero_point), FLOAT32), scale)


@expands(quant.RequantizeOp)
def _requantize(
    op: quant.RequantizeOp, x: SSAValue, own_scale: SSAValue, own_zero: SSAValue, *_: SSAValue
) -> Operand | None:
    if op.arithmetic == "float32":
        return saturate(op, _float_term(x, own_scale, own_zero, op.scale), op.zero_point, op.ties)
    if (found := ratios(own_scale, op.scale)) is None:
        return None
    return saturate(op, times(centred(x, own_zero), found[0], op.ties), op.zero_point, op.ties)


@expands(quant.QAddOp)
def _qadd(op: quant.QAddOp, *operands: SSAValue) -> Operand | None:
    sides = operands[:3], operands[3:6]
    if op.arithmetic == "float32":
        return saturate(
            op, nn.AddOp(*(_float_term(x, own, zero, op.scale) for x, own, zero in sides)), op.zero_point, op.ties
        )
    if (found := ratios(op.lhs_scale, op.rhs_scale, op.scale)) is None:
        return None
    terms = (
        times(centred(x, zero), ratio * 2**op.FRACTION_BITS, "up")
        for (x, _, zero), ratio in zip(sides, found, strict=True)
    )
    total = cpu.RescaleOp(nn.AddOp(*terms), np.int32(1), np.int32(31 - op.FRACTION_BITS), ties=op.ties)
    return saturate(op, total, op.zero_point, op.ties)


@expands(quant.FixedPointMultiplyOp)
def _fixed_point_multiply(op: quant.FixedPointMultiplyOp, x: SSAValue) -> Operand:
    # Relay widens an accumulator first, which would hide that its products fit 64 bits.
    source = x.owner.input if isinstance(x.owner, nn.CastOp) and info(x).dtype == np.int64 else x
    source = source if info(source).dtype.kind in "iu" else x
    return cast(cpu.RescaleOp(source, np.int64(op.multiplier), np.int64(op.shift), ties=op.ties), info(x).dtype)


@expands(quant.RangeScaleOp)
def _range_scale(op: quant.RangeScaleOp, low: SSAValue, high: SSAValue) -> Operand:
    span = nn.SubOp(nn.ClipOp(high, min=0), nn.ClipOp(low, max=0))
    return nn.ClipOp(nn.DivOp(span, like(op.steps, span)), min=op.SMALLEST)


@expands(quant.LookupOp)
def _lookup(op: quant.LookupOp, x: SSAValue, table: SSAValue) -> Operand:
    return cpu.GatherOp(table, centred(x, like(np.iinfo(info(x).dtype).min, x)))
