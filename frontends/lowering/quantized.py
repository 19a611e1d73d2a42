"""Layers between a source's own quantize and dequantize ops, which are lowered to integer layers."""

from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn, quant
from ...dialects.base import Operand
from ...dialects.dims import product
from ...dialects.nn import build
from ...dialects.tensors import Array
from .arithmetic import dtype_of, sub
from .norms import affine
from .windows import transposed_conv_weight


def per_axis(parameter: SSAValue, axis: int, rank: int) -> SSAValue:
    """A scale or zero point as a scalar, or shaped to broadcast along `axis`."""
    shape = build.shape_of(parameter)
    shape = [] if product(shape) == 1 else [product(shape), *[1] * (rank - 1 - build.positive_axis(axis, rank))]
    array = build.array_of(parameter)
    return build.reshape(parameter, shape) if array is None else build.constant(array.reshape(np.array(shape, int)))


def centred(x: SSAValue, zero_point: SSAValue | None) -> SSAValue:
    """x - zero_point. A constant gets the narrowest type that holds it."""
    array, zero = build.array_of(x), build.array_of(zero_point)
    if zero_point is None or (zero is not None and not zero.any() and dtype_of(x).kind == "i"):
        return x
    if array is None or zero is None:
        return sub(build.cast(x, np.int32), build.cast(zero_point, np.int32))
    array = array.astype(np.int32) - zero
    peak = max(-int(array.min(initial=0)), int(array.max(initial=0)) + 1)
    return build.constant(array, np.min_scalar_type(-peak))


def conv(x: SSAValue, weight: SSAValue, bias: SSAValue | None, transposed: bool = False, **window: Any) -> SSAValue:
    """A channels-first convolution. The weight of a transposed one is [inputs, outputs / groups, kernel...]."""
    groups = window.get("groups", 1)
    layer = _integer_layer(x, weight, bias, 1 if transposed else 0)
    if layer is None or (transposed and groups > 1 and layer.scale.size > 1):
        if transposed:
            return nn.ConvTransposeOp(x, transposed_conv_weight(weight, groups), bias, **window).result
        return nn.ConvOp(x, weight, bias, **window).result
    op = quant.QConvTransposeOp if transposed else quant.QConvOp
    weight = transposed_conv_weight(layer.weight, groups) if transposed else layer.weight
    return layer.real(op(layer.input, weight, layer.zero_point, layer.bias, **window), 1)


def matrix_product(lhs: SSAValue, rhs: SSAValue, bias: SSAValue | None = None, transpose_rhs: bool = False) -> SSAValue:
    """As `nn.matmul`, but for integers too."""
    if (dtype := dtype_of(lhs)).kind != "f":
        return quant.QMatmulOp(lhs, rhs, dtype.type(0), bias, transpose_rhs=transpose_rhs, dtype=dtype).result
    if (layer := _integer_layer(lhs, rhs, bias, -2 if transpose_rhs else -1)) is None:
        return nn.MatmulOp(lhs, rhs, bias, transpose_rhs=transpose_rhs).result
    sums = quant.QMatmulOp(layer.input, layer.weight, layer.zero_point, layer.bias, transpose_rhs=transpose_rhs)
    return layer.real(sums, -1)


class _IntegerLayer(NamedTuple):
    input: SSAValue
    zero_point: SSAValue
    weight: SSAValue
    scale: Array
    bias: SSAValue | None
    float_bias: SSAValue | None

    def real(self, sums: Operand, axis: int) -> SSAValue:
        scale = per_axis(build.constant(self.scale), axis, len(build.shape_of(sums)))
        return affine(quant.DequantizeOp(sums, scale, np.int32(0)).result, None, self.float_bias, axis)


def _integer_layer(x: SSAValue, weight: SSAValue, bias: SSAValue | None, axis: int) -> _IntegerLayer | None:
    """For an 8-bit input with one scale, and a constant 8-bit weight with one or one for each output on `axis`."""
    data, weights = x.owner, weight.owner
    if not isinstance(data, quant.DequantizeOp) or not isinstance(weights, quant.DequantizeOp):
        return None
    input_scale, weight_scale = build.array_of(data.scale), build.array_of(weights.scale)
    if input_scale is None or weight_scale is None or input_scale.ndim or build.shape_of(data.zero_point):
        return None
    rank = len(build.shape_of(weight))
    outputs = ((1,) * rank + weight_scale.shape)[axis % rank - rank]
    is_narrow = dtype_of(data.input).itemsize == dtype_of(weights.input).itemsize == 1
    if outputs != weight_scale.size or not is_narrow or build.array_of(weights.input) is None:
        return None
    scale, integer_bias = (input_scale * weight_scale).ravel(), None
    if bias is not None and isinstance(biases := bias.owner, quant.DequantizeOp) and dtype_of(biases.input) == np.int32:
        bias_scale, zero = build.array_of(biases.scale), build.array_of(biases.zero_point)
        if bias_scale is not None and zero is not None and not zero.any() and np.allclose(bias_scale, scale, 1e-6, 0):
            integer_bias, bias = biases.input, None
    return _IntegerLayer(
        data.input, data.zero_point, centred(weights.input, weights.zero_point), scale, integer_bias, bias
    )
