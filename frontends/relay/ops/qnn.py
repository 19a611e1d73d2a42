"""The `qnn` conversions."""

import numpy as np

from ....dialects import quant
from ....dialects.base import Operand
from ....dialects.nn import build
from ....dialects.tensors import DType, info
from ...lowering.arithmetic import mul, sub
from ...lowering.sizes import elements_of
from ...lowering.unsupported import choose
from ..converters import Value, converts
from .layers import single


def mapping(data: Value, scale: Value, zero_point: Value, axis: int) -> tuple[Value, Value]:
    """A scale and a zero point, shaped to broadcast against `data`."""

    def shaped(parameter: Value) -> Value:
        parameter = single(parameter)
        array = build.array_of(parameter)
        return build.along(parameter if array is None or not array.ndim else array, axis, info(data).rank)

    return shaped(build.cast(scale, np.float32)), shaped(zero_point)


@converts("qnn.quantize")
def quantize(data: Value, scale: Value, zero_point: Value, *, out_dtype: DType, axis: int = -1) -> Value:
    return quant.QuantizeOp(data, *mapping(data, scale, zero_point, axis), dtype=out_dtype, ties="away").result


@converts("qnn.dequantize")
def dequantize(
    data: Value, scale: Value, zero_point: Value, *, out_dtype: DType | None = None, axis: int = -1
) -> Value:
    return build.cast(quant.DequantizeOp(data, *mapping(data, scale, zero_point, axis)), out_dtype or np.float32)


@converts("qnn.requantize")
def requantize(
    data: Value,
    input_scale: Value,
    input_zero_point: Value,
    scale: Value,
    zero_point: Value,
    *,
    out_dtype: DType | None = None,
    axis: int = -1,
    rounding: str = "None",
    compute_dtype: str = "int64",
) -> Value:
    return quant.RequantizeOp(
        data,
        *mapping(data, input_scale, input_zero_point, axis),
        *mapping(data, scale, zero_point, axis),
        dtype=out_dtype or np.int8,
        ties=choose({"None": "up", "UPWARD": "up", "TONEAREST": "away"}, rounding, "rounding"),
        arithmetic="float32" if compute_dtype == "float32" else "fixed_point",
    ).result


@converts("qnn.softmax")
def _softmax(data: Value, input_scale: Value, _: Value, scale: Value, zero_point: Value, *, axis: int = -1) -> Operand:
    """The true softmax, not TVM's approximation."""
    given = {"input_scale": input_scale, "scale": scale, "zero_point": zero_point}
    numbers = {name: elements_of(build.reshape(value, []), name)[0] for name, value in given.items()}
    return quant.QSoftmaxOp(data, axis=build.positive_axis(axis, info(data).rank), dtype=info(data).dtype, **numbers)


@converts("qnn.simulated_quantize", quantizes=True)
@converts("qnn.simulated_dequantize", quantizes=False)
def _simulated(
    data: Value, code: Value, scale: Value, zero_point: Value, *, quantizes: bool, axis: int = -1
) -> Operand:
    """Both sides are floats."""
    dtype = choose(dict(enumerate([None, "int8", "uint8", "int32"])), elements_of(code, "type")[0], "type's code")
    if dtype is None:
        return data
    if quantizes:
        return build.cast(quantize(data, scale, zero_point, out_dtype=np.dtype(dtype), axis=axis), info(data).dtype)
    scale, zero_point = mapping(data, scale, zero_point, axis)
    return mul(sub(data, build.cast(zero_point, info(data).dtype)), scale)
