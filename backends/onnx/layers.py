"""Convolutions and matrix products, in floats or in integers with an integer result."""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn, quant
from ...dialects.dims import Expr
from ...dialects.nn import build
from ...dialects.tensors import DType, info
from .builder import Builder, Emitter, Input


def has_dynamic_padding(op: nn.WindowOp) -> bool:
    return any(isinstance(dim, Expr) for dim in op.padding)


def has_conv_form(op: nn.ConvLikeOp) -> bool:
    return not op.channels_last and not (isinstance(op, nn.TransposedOp) and has_dynamic_padding(op))


def padded(b: Builder, op: nn.ConvLikeOp, value: Input) -> SSAValue | str:
    """The input, with the padding that no attribute can hold."""
    if not has_dynamic_padding(op):
        return op.input
    rank = len(op.padding) // 2
    return b.node("Pad", op.input, b.sizes([0, 0, *op.padding[:rank], 0, 0, *op.padding[rank:]]), value)


def window_attributes(op: nn.WindowOp) -> dict[str, Any]:
    return {"strides": op.strides, "pads": () if has_dynamic_padding(op) else op.padding, "dilations": op.dilations}


def _conv_window(op: nn.ConvLikeOp) -> dict[str, Any]:
    return window_attributes(op) | {"group": op.groups, "kernel_shape": info(op.weight).shape[2:]}


def _float_conv(b: Builder, op: nn.FloatConvOp) -> str | None:
    return conv(b, op, padded(b, op, None), op.weight, op.bias) if has_conv_form(op) else None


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
    return (
        rhs.mT if isinstance(rhs, np.ndarray) else b.node("Transpose", rhs, perm=[*range(rank - 2), rank - 1, rank - 2])
    )


def _with_bias(b: Builder, x: str, bias: Input) -> str:
    return x if bias is None else b.node("Add", x, bias)


def _matmul(b: Builder, op: nn.MatmulOp) -> str:
    if info(op.result).rank == 2:
        return b.node("Gemm", *op.operands, transB=int(op.transpose_rhs))
    return _with_bias(
        b,
        b.node("MatMul", op.lhs, _last_two_swapped(b, op, _constant_or_value(op.rhs)) if op.transpose_rhs else op.rhs),
        op.bias,
    )


def _unsigned(b: Builder, x: Input, dtype: DType) -> tuple[Input, int] | None:
    """The integers as uint8, with which no kernel saturates, and what was added to them. None if they do not fit."""
    if isinstance(x, np.ndarray):
        offset = -int(x.min(initial=0))
        return (
            ((x.astype(np.int32) + offset).astype(np.uint8), offset) if int(x.max(initial=0)) + offset < 256 else None
        )
    if dtype == np.int8:
        return b.node("BitwiseXor", b.cast(x, np.uint8), np.uint8(128)), 128
    return (x, 0) if dtype == np.uint8 else None


def _byte_operands(b: Builder, op: Any, weight: Input, zero_point: Input) -> list[Input] | None:
    """The inputs of ConvInteger or MatMulInteger, if the op fits them."""
    dtype, weight_type = (info(x).dtype for x in op.operands[:2])
    if op.dtype.itemsize > 4 or not (x := _unsigned(b, op.operands[0], dtype)):
        return None
    if isinstance(zero_point, np.ndarray):
        shifted = zero_point.item() + x[1]
        zero = (np.uint8(shifted), 0) if 0 <= shifted < 256 else None
    else:
        zero = _unsigned(b, zero_point, dtype) if info(op.zero_point).dtype == dtype else None
    weights = _unsigned(b, weight, weight_type)
    return [x[0], weights[0], zero[0], np.uint8(weights[1])] if zero and weights else None


def _constant_or_value(value: SSAValue) -> Input:
    return value if (array := build.array_of(value)) is None else array


def _accumulated(b: Builder, op: Any, sums: str, dtype: Any, bias_shape: list[int]) -> str:
    sums = _with_bias(b, sums, op.bias and b.reshape(b.cast(op.bias, dtype), bias_shape))
    return sums if op.dtype == dtype else b.cast(sums, op.dtype)


def _integer_conv(b: Builder, op: quant.QConvOp) -> str | None:
    if op.channels_last or has_dynamic_padding(op) or info(op.zero_point).rank:
        return None
    if not (inputs := _byte_operands(b, op, _constant_or_value(op.weight), _constant_or_value(op.zero_point))):
        return None
    sums = b.node("ConvInteger", *inputs, **_conv_window(op))
    return _accumulated(b, op, sums, np.int32, [-1, *[1] * (info(op.result).rank - 2)])


def _integer_matmul(b: Builder, op: quant.QMatmulOp) -> str:
    rhs, zeros = _last_two_swapped(b, op, _constant_or_value(op.rhs)), info(op.zero_point).shape
    zero_point = np.zeros((), int) if zeros else _constant_or_value(op.zero_point)
    if zeros[-1:] in ((), (1,)) and (inputs := _byte_operands(b, op, rhs, zero_point)):
        sums = b.node("MatMulInteger", *inputs)
        if zeros:  # one for each row, which runtimes do not take
            totals = b.node("ReduceSum", b.cast(rhs, np.int32), b.sizes([-2]))
            sums = b.node("Sub", sums, b.node("Mul", b.cast(op.zero_point, np.int32), totals))
        return _accumulated(b, op, sums, np.int32, [-1])
    dtype = np.int64 if op.dtype.itemsize > 4 else np.int32
    lhs = b.node("Sub", b.cast(op.lhs, dtype), b.cast(op.zero_point, dtype))
    return _accumulated(b, op, b.node("MatMul", lhs, b.cast(rhs, dtype)), dtype, [-1])


EMITTERS: dict[type, Emitter] = {
    nn.ConvOp: _float_conv,
    nn.ConvTransposeOp: _float_conv,
    nn.MatmulOp: _matmul,
    quant.QConvOp: _integer_conv,
    quant.QMatmulOp: _integer_matmul,
}
