"""Convolutions and matrix products, in floats or in integers with an integer result."""

from typing import Any

import numpy as np

from ...dialects import nn, quant
from ...dialects.dims import Expr
from ...dialects.nn import build
from ...dialects.tensors import info
from .builder import Builder, Emitter, Input


def is_fixed(op: nn.WindowOp) -> bool:
    """Whether the op has channels first and a window that attributes can hold."""
    return not op.channels_last and not any(isinstance(dim, Expr) for dim in op.padding)


def window_attributes(op: nn.WindowOp) -> dict[str, Any]:
    return {"strides": op.strides, "pads": op.padding, "dilations": op.dilations}


def _conv_window(op: nn.ConvLikeOp) -> dict[str, Any]:
    return window_attributes(op) | {"group": op.groups, "kernel_shape": info(op.weight).shape[2:]}


def conv(b: Builder, op: nn.ConvLikeOp, x: Input, weight: Input, bias: Input) -> str:
    if not isinstance(op, nn.TransposedOp):
        return b.node("Conv", x, weight, bias, **_conv_window(op))
    outputs, inputs, *kernel = info(op.weight).shape
    grouped = b.reshape(weight, [op.groups, outputs // op.groups, inputs, *kernel])
    swapped = b.node("Transpose", grouped, perm=[0, 2, 1, *range(3, 3 + len(kernel))])
    weight = b.reshape(swapped, [op.groups * inputs, outputs // op.groups, *kernel])
    return b.node("ConvTranspose", x, weight, bias, output_padding=op.output_padding, **_conv_window(op))


def _last_two_swapped(b: Builder, op: nn.MatmulLikeOp, rhs: Input) -> Input:
    rank = info(op.rhs).rank
    if not op.transpose_rhs:
        return rhs
    array = build.array_of(op.rhs) if rhs is op.rhs else None
    return b.node("Transpose", rhs, perm=[*range(rank - 2), rank - 1, rank - 2]) if array is None else array.mT


def _with_bias(b: Builder, x: str, bias: Input) -> str:
    return x if bias is None else b.node("Add", x, bias)


def _matmul(b: Builder, op: nn.MatmulOp) -> str:
    if info(op.result).rank == 2:
        return b.node("Gemm", *op.operands, transB=int(op.transpose_rhs))
    return _with_bias(b, b.node("MatMul", op.lhs, _last_two_swapped(b, op, op.rhs)), op.bias)


def _unsigned(b: Builder, x: Input, dtype: Any) -> tuple[Input, Input]:
    """8-bit integers as uint8, and their zero point. Only then can no kernel saturate."""
    if dtype == np.uint8:
        return x, None
    shifted = (
        x.view(np.uint8) ^ 128
        if isinstance(x, np.ndarray)
        else b.node("BitwiseXor", b.cast(x, np.uint8), np.uint8(128))
    )
    return shifted, np.uint8(128)


def _byte_operands(b: Builder, op: Any, weight: Input) -> list[Input] | None:
    """The inputs of ConvInteger or MatMulInteger, if the op fits them."""
    dtypes, zero = [info(x).dtype for x in op.operands[:2]], build.array_of(op.zero_point)
    if any(dtype.itemsize > 1 for dtype in dtypes) or zero is None or zero.size != 1 or op.dtype.itemsize > 4:
        return None
    if not 0 <= (shifted := zero.item() - np.iinfo(dtypes[0]).min) <= 255:
        return None
    weight, weight_zero = _unsigned(b, weight, dtypes[1])
    return [_unsigned(b, op.operands[0], dtypes[0])[0], weight, np.uint8(shifted), weight_zero]


def _accumulated(b: Builder, op: Any, sums: str, dtype: Any, bias_shape: list[int]) -> str:
    sums = _with_bias(b, sums, op.bias and b.reshape(b.cast(op.bias, dtype), bias_shape))
    return sums if op.dtype == dtype else b.cast(sums, op.dtype)


def _integer_conv(b: Builder, op: quant.QConvOp) -> str | None:
    weight = build.array_of(op.weight)
    if not is_fixed(op) or not (inputs := _byte_operands(b, op, op.weight if weight is None else weight)):
        return None
    sums = b.node("ConvInteger", *inputs, **_conv_window(op))
    return _accumulated(b, op, sums, np.int32, [-1, *[1] * (info(op.result).rank - 2)])


def _integer_matmul(b: Builder, op: quant.QMatmulOp) -> str:
    rhs = _last_two_swapped(b, op, op.rhs if (array := build.array_of(op.rhs)) is None or op.transpose_rhs else array)
    if inputs := _byte_operands(b, op, rhs):
        return _accumulated(b, op, b.node("MatMulInteger", *inputs), np.int32, [-1])
    dtype = np.int64 if op.dtype.itemsize > 4 else np.int32
    lhs = b.node("Sub", b.cast(op.lhs, dtype), b.cast(op.zero_point, dtype))
    return _accumulated(b, op, b.node("MatMul", lhs, b.cast(rhs, dtype)), dtype, [-1])


EMITTERS: dict[type, Emitter] = {
    **dict.fromkeys(
        (nn.ConvOp, nn.ConvTransposeOp),
        lambda b, op: conv(b, op, op.input, op.weight, op.bias) if is_fixed(op) else None,
    ),
    nn.MatmulOp: _matmul,
    quant.QConvOp: _integer_conv,
    quant.QMatmulOp: _integer_matmul,
}
