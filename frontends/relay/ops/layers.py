"""Convolutions and matrix products, on floats and on integers. The `qnn` forms add zero points."""

from functools import partial
from typing import Any

import numpy as np

from ....dialects import nn, quant
from ....dialects.base import Operand, as_value
from ....dialects.nn import build
from ....dialects.tensors import DType, info, require
from ...lowering.movement import repeat
from ...lowering.products import einsum
from ...lowering.sizes import known
from ...lowering.windows import transposed_conv_weight
from ..converters import OPS, Ints, Value, Values, converts, forwarding
from .layouts import Layout, per_axis, relayout, spatial_axes, window

ZeroPoints = tuple[Value, Value] | None


def _conv(
    data: Value,
    weight: Value,
    *,
    rank: int,
    transposed: bool,
    zero_points: ZeroPoints,
    strides: Ints = (),
    padding: Ints = (),
    dilation: Ints = (),
    output_padding: Ints = (),
    groups: int = 1,
    channels: int | None = None,
    kernel_size: Ints = (),
    data_layout: str = "",
    kernel_layout: str = "",
    out_layout: str = "",
    out_dtype: DType | None = None,
) -> Operand:
    layout, plain = Layout(rank, data_layout, out_layout), ("IO" if transposed else "OI") + spatial_axes(rank)
    data, weight = layout.enter(data), relayout(weight, kernel_layout or plain, plain)
    first, second, *kernel = info(weight).shape
    require(per_axis(kernel_size, rank) in ((), tuple(kernel)), f"kernel_size is not the weight's {kernel}")
    require(groups > 0, "groups must be positive")
    options: dict[str, Any] = window(rank, strides, padding, dilation) | {"groups": groups}
    if transposed:
        weight = transposed_conv_weight(weight, groups) if groups > 1 else build.move_axis(weight, 0, 1)
        options["output_padding"] = per_axis(output_padding, rank) if any(output_padding) else ()
    elif 1 < groups == first == info(data).shape[1]:
        # A depthwise kernel is [channels, multiplier, ...], and may have one zero point for each channel.
        if zero_points and second != 1 and build.shape_of(zero_points[1]) == (first,):
            zero_points = zero_points[0], repeat(zero_points[1], second, 0)
        weight = build.reshape(weight, [first * second, 1, *kernel])
    outputs = info(weight).shape[0]
    require(channels in (None, outputs), f"channels is {channels}, but the weight gives {outputs}")
    ops = (nn.ConvTransposeOp, quant.QConvTransposeOp) if transposed else (nn.ConvOp, quant.QConvOp)
    return layout.leave(_product(*ops, data, weight, zero_points, 0, out_dtype, options))


def _matmul(
    lhs: Value,
    rhs: Value,
    *,
    zero_points: ZeroPoints,
    units: int | None = None,
    out_dtype: DType | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Operand:
    is_vector = info(lhs).rank == 1
    lhs = build.unsqueeze(lhs, [0]) if is_vector else build.move_axis(lhs, -1, -2) if transpose_a else lhs
    options = {"transpose_rhs": transpose_b}
    result = _product(nn.MatmulOp, quant.QMatmulOp, lhs, rhs, zero_points, -1 - transpose_b, out_dtype, options)
    columns = info(result).shape[-1]
    require(units in (None, columns), f"units is {units}, but the weight gives {columns}")
    return build.squeeze(result, [0]) if is_vector else result


@forwarding(partial(_matmul, zero_points=None))
def _batch_matmul(lhs: Value, rhs: Value, *, zero_points: ZeroPoints, **options: Any) -> Operand:
    """Before TVM 0.8 this op had no attributes, and always transposed. Its shapes can still tell."""
    left, right = info(lhs).shape, info(rhs).shape
    if not options.keys() & {"transpose_a", "transpose_b"} and left[-1] == right[-1] != right[-2]:
        options["transpose_b"] = True
    return _matmul(lhs, rhs, zero_points=zero_points, **options)


@converts("nn.contrib_dense_pack")
def _dense_pack(
    data: Value, weight: Value, *, units: int | None = None, out_dtype: DType | None = None, weight_layout: str = "NC"
) -> Operand:
    weight = relayout(weight, weight_layout, "NC")
    return _matmul(data, weight, zero_points=None, out_dtype=out_dtype, transpose_b=True)


def _product(
    on_floats: type[nn.TensorOp],
    on_integers: type[nn.TensorOp],
    data: Value,
    weight: Value,
    zero_points: ZeroPoints,
    output_axis: int,
    out_dtype: DType | None,
    options: dict[str, Any],
) -> Value:
    dtype = out_dtype or (np.dtype("int32") if zero_points else info(data).dtype)
    if dtype.kind == "f":
        return on_floats(build.cast(data, dtype), build.cast(weight, dtype), **options).result
    if not zero_points:
        return on_integers(data, weight, np.int32(0), dtype=dtype, **options).result
    weight = centred(weight, zero_points[1], output_axis)
    return on_integers(data, weight, single(zero_points[0]), dtype=dtype, **options).result


def single(parameter: Value) -> Value:
    """A scale or zero point with one element, as a scalar."""
    if build.shape_of(parameter) != (1,):
        return parameter
    array = build.array_of(parameter)
    return build.reshape(parameter, []) if array is None else build.constant(array[0])


def centred(weight: Value, zero_point: Value, axis: int) -> Value:
    """The weight less its zero point, in the narrowest type that is sure to hold it."""
    zero, tensor = known(zero_point), info(weight)
    if zero is not None and not zero.any():
        return weight
    require(tensor.dtype.kind in "iu", f"the weight must be integer, but is {tensor.dtype}")
    offset = build.along(build.cast(single(zero_point), np.int32), axis, tensor.rank)
    difference = as_value(nn.SubOp(build.cast(weight, np.int32), offset))
    if zero is None:
        return difference
    whole, values = np.iinfo(tensor.dtype), build.array_of(weight)
    low, high = (whole.min, whole.max) if values is None else (int(values.min()), int(values.max()))
    reach = max(high - int(zero.min()), int(zero.max()) - low - 1)
    return build.cast(difference, np.int8 if reach < 2**7 else np.int16 if reach < 2**15 else np.int32)


@converts("einsum")
def _einsum(operands: Values, *, equation: str) -> Operand:
    return einsum(equation, operands)


def _with_zero_points(name: str) -> None:
    """`qnn.NAME` is `nn.NAME` less the zero points. Its scales only describe the result."""
    plain: Any = OPS[f"nn.{name}"]

    @converts(f"qnn.{name}")
    @forwarding(plain)
    def convert(lhs: Value, rhs: Value, lhs_zero: Value, rhs_zero: Value, _: Value, __: Value, **rest: Any) -> Operand:
        return plain(lhs, rhs, zero_points=(lhs_zero, rhs_zero), **rest)


for _rank in (1, 2, 3):
    converts(f"nn.conv{_rank}d", rank=_rank, transposed=False, zero_points=None, output_padding=())(_conv)
    converts(f"nn.conv{_rank}d_transpose", rank=_rank, transposed=True, zero_points=None)(_conv)
converts("nn.contrib_conv2d_NCHWc", "nn.contrib_depthwise_conv2d_NCHWc")(OPS["nn.conv2d"])
converts("nn.dense", zero_points=None, transpose_a=False, transpose_b=True)(_matmul)
converts("nn.matmul", zero_points=None)(_matmul)
converts("nn.batch_matmul", zero_points=None)(_batch_matmul)
for _name in ("conv2d", "conv2d_transpose", "dense", "batch_matmul"):
    _with_zero_points(_name)
