"""The `qnn` conversions."""

import numpy as np

from ....dialects import quant
from ....dialects.base import Operand
from ....dialects.nn import build
from ....dialects.tensors import DType, info
from ..converters import Value, converts, pick, supports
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
        ties=pick({"None": "up", "UPWARD": "up", "TONEAREST": "away"}, rounding, "rounding"),
        arithmetic="float32" if compute_dtype == "float32" else "fixed_point",
    ).result


@converts("qnn.softmax")
def _softmax(data: Value, input_scale: Value, _: Value, scale: Value, zero_point: Value, *, axis: int = -1) -> Operand:
    """The true softmax, not TVM's approximation."""
    numbers = {}
    for name, value in {"input_scale": input_scale, "scale": scale, "zero_point": zero_point}.items():
        array = build.array_of(value)
        supports(array is not None and array.size == 1, f"a {name} that is not one constant")
        numbers[name] = np.asarray(array).item()
    return quant.QSoftmaxOp(data, axis=build.positive_axis(axis, info(data).rank), dtype=info(data).dtype, **numbers)
