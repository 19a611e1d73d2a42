"""The `qnn` ops that TVM defines by requantizing their operands, step for step as it does."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....dialects import nn, quant
from ....dialects.base import Operand
from ....dialects.nn import build
from ....dialects.tensors import DType, info, require
from ...lowering.arithmetic import add, less, mul, sub, where
from ..converters import INT32, OPS, Value, Values, converts, forwarding
from . import pools as pools
from .qnn import dequantize, mapping, quantize, requantize

_FUNCTIONS: dict[str, type[nn.TensorOp]] = {
    "abs": nn.AbsOp,
    "erf": nn.ErfOp,
    "exp": nn.ExpOp,
    "hardswish": nn.HardSwishOp,
    "log": nn.LogOp,
    "rsqrt": nn.RsqrtOp,
    "sigmoid": nn.SigmoidOp,
    "sqrt": nn.SqrtOp,
    "tanh": nn.TanhOp,
}


def _saturated(x: Operand, dtype: DType) -> Value:
    return build.cast(nn.ClipOp(x, min=np.iinfo(dtype).min, max=np.iinfo(dtype).max), dtype)


def _unary(data: Value, input_scale: Value, input_zero: Value, scale: Value, zero: Value, *, op: Any) -> Operand:
    return quantize(op(dequantize(data, input_scale, input_zero)).result, scale, zero, out_dtype=info(data).dtype)


for _name, _op in _FUNCTIONS.items():
    converts(f"qnn.{_name}", op=_op)(_unary)


@converts("qnn.add", combine=add)
@converts("qnn.subtract", combine=sub)
@converts("qnn.mul", combine=mul)
def _binary(
    lhs: Value,
    rhs: Value,
    lhs_scale: Value,
    lhs_zero: Value,
    rhs_scale: Value,
    rhs_zero: Value,
    scale: Value,
    zero: Value,
    *,
    combine: Callable[[Value, Value], Value],
    lhs_axis: int = -1,
    rhs_axis: int = -1,
) -> Operand:
    """A sum rounds each side on its own, which `quant.qadd` does not."""
    sides, dtype = [(lhs, lhs_scale, lhs_zero, lhs_axis), (rhs, rhs_scale, rhs_zero, rhs_axis)], info(lhs).dtype
    if combine is mul:
        scales, zeros = zip(*(mapping(*side) for side in sides), strict=True)
        centred = (sub(build.cast(x, INT32), build.cast(z, INT32)) for x, z in zip((lhs, rhs), zeros, strict=True))
        operands = mul(*centred), mul(*scales), np.int32(0), *mapping(lhs, scale, zero, lhs_axis)
        return quant.RequantizeOp(*operands, dtype=dtype, arithmetic="fixed_point", ties="up")
    nothing = build.constant(0, INT32)
    terms = (requantize(*side[:3], scale, nothing, out_dtype=INT32, axis=side[3]) for side in sides)
    return _saturated(add(combine(*terms), build.cast(zero, INT32)), dtype)


@converts("qnn.concatenate")
def _concatenate(parts: Values, scales: Values, zeros: Values, scale: Value, zero: Value, *, axis: int = 0) -> Operand:
    require(len(parts) == len(scales) == len(zeros), "needs a scale and a zero point for each input")
    mapped = zip(parts, scales, zeros, strict=True)
    return build.concat([requantize(*part, scale, zero, out_dtype=info(parts[0]).dtype) for part in mapped], axis)


@converts("qnn.avg_pool2d")
@forwarding(OPS["nn.avg_pool2d"])
def _avg_pool(data: Value, input_scale: Value, input_zero: Value, scale: Value, zero: Value, **rest: Any) -> Operand:
    wide = requantize(data, input_scale, input_zero, scale, zero, out_dtype=INT32)
    return _saturated(OPS["nn.avg_pool2d"](wide, **rest), info(data).dtype)


@converts("qnn.leaky_relu")
def _leaky_relu(
    data: Value, input_scale: Value, input_zero: Value, scale: Value, zero: Value, *, alpha: float = 0.25
) -> Operand:
    def times(x: Value, factor: float) -> Operand:
        fraction, shift = np.frexp(factor)
        return quant.FixedPointMultiplyOp(x, multiplier=round(fraction * 2**31), shift=int(shift), ties="up")

    wide = requantize(data, input_scale, input_zero, scale, zero, out_dtype=INT32)
    damped = add(times(wide, alpha), times(build.cast(zero, INT32), 1 - alpha))
    is_negative = less(build.cast(data, INT32), build.cast(input_zero, INT32))
    return _saturated(where(is_negative, damped, wide), info(data).dtype)
