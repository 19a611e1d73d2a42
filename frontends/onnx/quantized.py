"""Quantized ops, ONNX Runtime's among them. Most are a float op between a dequantize and a quantize."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn, quant
from ...dialects.base import Operand, as_value
from ...dialects.dims import product
from ...dialects.nn import build
from ..lowering.arithmetic import add, div, dtype_of, equal, greatest, least, mul, sub, where
from ..lowering.importer import Results
from ..lowering.movement import repeat
from ..lowering.products import matmul
from ..lowering.quantized import centred, per_axis
from .elementwise import OPS as ELEMENTWISE
from .node import NARROW_RANGES, Converter, Node
from .products import gemm
from .reductions import along_rows
from .windows import average_pool, conv, conv_window, global_pool


def _mapping(node: Node, first: int, x: Operand, axis: int, dtype: np.dtype) -> list[SSAValue]:
    """The scale at input `first` and the zero point after it, shaped to broadcast against x."""
    shape, block = build.shape_of(x), node.get("block_size", 0)

    def spread(parameter: SSAValue) -> SSAValue:
        if block and build.shape_of(parameter):
            return build.narrow(repeat(parameter, block, axis), axis, 0, shape[axis])
        is_shaped = len(build.shape_of(parameter)) > 1 and product(build.shape_of(parameter)) != 1
        return parameter if is_shaped else per_axis(parameter, axis, len(shape))

    return [spread(build.cast(node[first], np.float32)), spread(node.optional(first + 1) or build.constant(0, dtype))]


def _real(node: Node, first: int, axis: int = 1) -> SSAValue:
    """The value of input `first`, whose scale and zero point follow it."""
    return quant.DequantizeOp(node[first], *_mapping(node, first + 1, node[first], axis, dtype_of(node[first]))).result


def _stored(node: Node, x: Operand, first: int, dtype: np.dtype, axis: int = 1, **bounds: int) -> SSAValue:
    """x, quantized by the scale at input `first` and the zero point after it. `dtype` is for want of that."""
    scale, zero_point = _mapping(node, first, x, axis, dtype)
    sums = as_value(x).owner
    if isinstance(sums, quant.DequantizeOp) and sums.parent is None:
        options = {"dtype": dtype_of(zero_point), "ties": "even", "arithmetic": "float32"}
        return quant.RequantizeOp(*sums.operands, scale, zero_point, **options).result
    return quant.QuantizeOp(x, scale, zero_point, dtype=dtype_of(zero_point), ties="even", **bounds).result


def _quantize(node: Node) -> Results:
    node.ignore("saturate")
    code = node.get("output_dtype") or (*node.stored_types, 0)[2]
    bounds = dict(zip(("min", "max"), NARROW_RANGES.get(code, ()), strict=False))
    dtype = np.dtype(np.int8) if bounds else node.dtype("output_dtype", np.dtype(np.uint8))
    return _stored(node, build.cast(node[0], np.float32), 1, dtype, node.get("axis", 1), **bounds)


def _dequantize(node: Node) -> Results:
    return build.cast(_real(node, 0, node.get("axis", 1)), node.dtype("output_dtype", dtype_of(node[1])))


def _quantize_dynamically(x: SSAValue) -> list[SSAValue]:
    low, high = (build.reduce(x, kind) for kind in ("min", "max"))
    width = sub(greatest(high, 0), least(low, 0))
    scale = where(equal(width, 0), 1, div(width, 255))
    zero_point = quant.QuantizeOp(nn.NegOp(least(low, 0)), scale, np.uint8(0), dtype=np.uint8, ties="even").result
    return [quant.QuantizeOp(x, scale, zero_point, dtype=np.uint8, ties="even").result, scale, zero_point]


def _integer_product(lhs: SSAValue, rhs: SSAValue, lhs_zero: SSAValue | None, rhs_zero: SSAValue | None) -> SSAValue:
    zero = lhs_zero or build.like(0, lhs)
    zero = per_axis(zero, 0, 2) if len(build.shape_of(zero)) < 2 else zero
    return matmul(lhs, centred(rhs, rhs_zero), lambda left, right: quant.QMatmulOp(left, right, zero))


def _conv_integer(node: Node) -> Results:
    weight_zero = node.optional(3) and per_axis(node[3], 0, node.rank)
    zero = per_axis(node.optional(2) or build.like(0, node[0]), 0, 1)
    return quant.QConvOp(node[0], centred(node[1], weight_zero), zero, **conv_window(node, node[0], node[1]))


def _real_bias(node: Node, index: int) -> SSAValue | None:
    """The int32 bias of a layer whose scales are inputs 1 and 4."""
    if node.optional(index) is None:
        return None
    arrays = [build.array_of(node[scale]) for scale in (1, 4)]
    scale = mul(node[1], node[4]) if arrays[0] is None or arrays[1] is None else arrays[0] * arrays[1]
    return quant.DequantizeOp(node[index], per_axis(as_value(scale), 0, 1), np.int32(0)).result


def _gemm(node: Node) -> Results:
    alpha = node.get("alpha", 1)
    plain = replace(node, attributes=node.attributes | {"alpha": 1})
    result = mul(
        gemm(plain, _real(node, 0), _real(node, 3, 0 if node.get("transB") else 1), _real_bias(node, 6)), alpha
    )
    return result if node.optional(7) is None else _stored(node, result, 7, dtype_of(node[0]))


def _float_product(sums: SSAValue, lhs_scale: SSAValue, rhs_scale: SSAValue, bias: SSAValue | None) -> Results:
    return add(quant.DequantizeOp(sums, mul(lhs_scale, rhs_scale), np.int32(0)), bias or 0)


def _dynamic_product(node: Node) -> Results:
    lhs, scale, zero_point = _quantize_dynamically(node[0])
    return _float_product(
        _integer_product(lhs, node[1], zero_point, node.optional(3)), scale, node[2], node.optional(4)
    )


def _linear(function: Callable[[Node], Operand], first: int) -> Converter:
    """An op whose float result is quantized by the scale at input `first`."""
    return lambda node: _stored(node, function(node), first, dtype_of(node[0]))


def _unary(converter: Converter) -> Converter:
    def convert(node: Node) -> Results:
        result = converter(replace(node, inputs=[_real(node, 0)], opset=node.get("opset", node.opset)))
        return _stored(node, result[0] if isinstance(result, Sequence) else result, 3, dtype_of(node[0]))

    return convert


def _pool(pool: Callable[[Node, SSAValue], SSAValue]) -> Converter:
    def channels_first(node: Node) -> SSAValue:
        axis = -1 if node.get("channels_last") else 1
        return build.move_axis(pool(node, build.move_axis(_real(node, 0), axis, 1)), 1, axis)

    return _linear(channels_first, 3)


def _concat(node: Node) -> Results:
    parts = [_real(node, first) for first in range(2, len(node.inputs), 3)]
    return _stored(node, build.concat(parts, node.required("axis")), 0, dtype_of(node[2]))


_MICROSOFT: dict[str, Converter] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "QGemm": _gemm,
    "QLinearAdd": _linear(lambda node: add(_real(node, 0), _real(node, 3)), 6),
    "QLinearMul": _linear(lambda node: mul(_real(node, 0), _real(node, 3)), 6),
    "QLinearSigmoid": _unary(ELEMENTWISE["Sigmoid"]),
    "QLinearLeakyRelu": _unary(ELEMENTWISE["LeakyRelu"]),
    "QLinearSoftmax": _unary(along_rows(nn.SoftmaxOp)),
    "QLinearAveragePool": _pool(average_pool),
    "QLinearGlobalAveragePool": _pool(lambda node, x: global_pool(x, "avg")),
    "QLinearConcat": _concat,
    "DynamicQuantizeMatMul": _dynamic_product,
    "MatMulIntegerToFloat": lambda node: _float_product(
        _integer_product(node[0], node[1], node.optional(4), node.optional(5)), node[2], node[3], node.optional(6)
    ),
}
OPS: dict[str, Converter] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": lambda node: _quantize_dynamically(node[0]),
    "MatMulInteger": lambda node: _integer_product(node[0], node[1], node.optional(2), node.optional(3)),
    "ConvInteger": _conv_integer,
    "QLinearConv": _linear(lambda node: conv(node, _real(node, 0), _real(node, 3, 0), _real_bias(node, 8)), 6),
    "QLinearMatMul": _linear(lambda node: matmul(_real(node, 0, -2), _real(node, 3, -1)), 6),
    **{f"com.microsoft.{name}": converter for name, converter in _MICROSOFT.items()},
}
