"""Layers and `quant` ops: as `qnn` ops where those compute the same bits, and else in `relay.quantize`'s form."""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import graph, nn, quant
from ...dialects.names import name_of
from ...dialects.nn import build
from ...dialects.tensors import Array, info
from ..expansion.integers import fits_int32
from ..expansion.layers import is_plain
from ..expansion.terms import Term
from ..tvm_forms import (
    inputs_first,
    window,
)
from .writer import Writer, emits

_STORED = ("int8", "uint8", "int16")
_INTEGERS = (*_STORED, "int32")
_KEEPS_SCALE = (nn.ReshapeOp, nn.TransposeOp, nn.SliceOp, nn.MaxPoolOp, nn.PadOp, nn.ClipOp, nn.ReluOp, nn.ConcatOp)


def _mapping(x: SSAValue, scale: SSAValue, zero_point: SSAValue) -> tuple[Array, Array, int] | None:
    """A constant scale and zero point as `qnn` takes them: scalars, or vectors along the one axis that follows."""
    scales, zeros = build.array_of(scale), build.array_of(zero_point)
    if scales is None or zeros is None:
        return None
    rank = info(x).rank
    axes = {rank - array.ndim + axis for array in (scales, zeros) for axis, size in enumerate(array.shape) if size != 1}
    return (scales.squeeze(), zeros.squeeze().astype(np.int32), max(axes, default=-1)) if len(axes) < 2 else None


def _clipped(writer: Writer, op: quant.SaturatingOp, result: str) -> str:
    (low, high), whole = op.bounds, np.iinfo(op.dtype)
    if (low, high) == (whole.min, whole.max):
        return result
    return writer.call("clip", result, a_min=float(low), a_max=float(high))


@emits(quant.QuantizeOp)
def _quantize(writer: Writer, op: quant.QuantizeOp) -> str | None:
    mapping = _mapping(*op.operands)
    if (
        not mapping
        or op.ties != "away"
        or op.reciprocal
        or op.dtype not in _STORED
        or info(op.input).dtype != "float32"
    ):
        return None
    return _clipped(
        writer, op, writer.call("qnn.quantize", op.input, *mapping[:2], out_dtype=op.dtype, axis=mapping[2])
    )


@emits(quant.DequantizeOp)
def _dequantize(writer: Writer, op: quant.DequantizeOp) -> str | None:
    if not (mapping := _mapping(*op.operands)) or info(op.input).dtype not in _INTEGERS:
        return None
    return writer.call("qnn.dequantize", op.input, *mapping[:2], out_dtype="float32", axis=mapping[2])


@emits(quant.RequantizeOp)
def _requantize(writer: Writer, op: quant.RequantizeOp) -> str | None:
    source, target = _mapping(*op.operands[:3]), _mapping(op.input, op.scale, op.zero_point)
    if not source or not target or target[2] != -1 or op.arithmetic != "fixed_point" or op.ties == "even":
        return None
    # TVM holds the rescaled value in 32 bits, where it would wrap instead of saturating.
    is_safe = fits_int32(Term(op.input), Term(op.input_zero_point), source[0].astype(np.float64) / target[0])
    if not is_safe or info(op.input).dtype not in _INTEGERS or op.dtype not in _INTEGERS:
        return None
    rounding = "UPWARD" if op.ties == "up" else "TONEAREST"
    attributes = {"axis": source[2], "rounding": rounding, "compute_dtype": "int64", "out_dtype": op.dtype}
    return _clipped(writer, op, writer.call("qnn.requantize", op.input, *source[:2], *target[:2], **attributes))


@emits(quant.FixedPointMultiplyOp)
def _fixed_point_multiply(writer: Writer, op: quant.FixedPointMultiplyOp) -> str | None:
    if (
        op.ties != "up"
        or abs(op.multiplier) == 2**31
        or op.shift < -31
        or info(op.input).dtype not in ("int32", "int64")
    ):
        return None
    return writer.call("fixed_point_multiply", op.input, multiplier=op.multiplier, shift=op.shift)


@emits(quant.StopFusionOp)
def _stop_fusion(writer: Writer, op: quant.StopFusionOp) -> str:
    return writer.call("annotation.stop_fusion", op.input)


@emits(quant.CastHintOp)
def _cast_hint(writer: Writer, op: quant.CastHintOp) -> str:
    attributes = writer.metadata.reference("relay.attrs.CastHintAttrs", dtype=op.dtype)
    return writer.call("annotation.cast_hint", op.input, attributes)


@emits(quant.SimulatedQuantizeOp)
def _simulated_quantize(writer: Writer, op: quant.SimulatedQuantizeOp) -> str | None:
    if not op.mapping or op.ties != "away" or info(op.mapping[0]).shape or not Term(op.mapping[1]).is_zero:
        return None
    operands = op.input, op.mapping[0], np.float32(op.min), np.float32(op.max)
    kind = 1 + quant.SimulatedQuantizeOp.kind.choices.index(op.kind)
    return writer.call("relay.op.annotation.simulated_quantize", *operands, kind=kind)


def _qnn_operands(writer: Writer, op: quant.QConvOp | quant.QMatmulOp) -> list[Any] | None:
    """The scales do not enter the sums, but other toolchains read them, so they are taken from the ops around."""
    data, weight, zero_point = op.operands[:3]
    zeros = build.array_of(zero_point)
    if (
        zeros is None
        or zeros.size != 1
        or op.dtype != "int32"
        or any(info(x).dtype not in _STORED for x in (data, weight))
    ):
        return None
    source, result = data, op.result
    while isinstance(source.owner, _KEEPS_SCALE):
        source = source.owner.operands[0]
    while len(users := graph.users(result)) == 1 and isinstance(users[0], nn.ReshapeOp):
        result = users[0].result
    user = users[0] if users else None
    index = 4 if isinstance(user, quant.QAddOp) and user.rhs is result else 1
    is_scaled = isinstance(user, quant.RequantizeOp | quant.DequantizeOp | quant.QAddOp)
    product = build.array_of(user.operands[index]) if user and is_scaled else None
    if product is None and not zeros.any():
        return None
    own, name = getattr(source.owner, "scale", None), name_of(source)
    scale = build.array_of(own) if isinstance(own, SSAValue) else writer.scales.get(name) if name else None
    scale = scale.reshape(()) if scale is not None and scale.size == 1 else np.float32(1)
    kernel_scale = product.squeeze() if product is not None and product.size in (1, info(weight).shape[0]) else scale
    return [data, weight, np.int32(zeros.item()), np.int32(0), scale, kernel_scale / scale]


def _layer(
    writer: Writer,
    op: nn.ConvLikeOp | nn.MatmulLikeOp,
    name: str,
    has_qnn_form: bool,
    bias_axis: int,
    weight: str = "",
    **attributes: Any,
) -> str | None:
    if isinstance(op, quant.AccumulatingOp):
        attributes["out_dtype"] = op.dtype
    if has_qnn_form and isinstance(op, quant.QConvOp | quant.QMatmulOp) and (operands := _qnn_operands(writer, op)):
        result = writer.call(f"qnn.{name}", *operands, **attributes)
    elif is_plain(op):
        result = writer.call(f"nn.{name}", op.operands[0], weight or op.operands[1], **attributes)
    else:
        return None
    bias = getattr(op, "bias", None)
    return writer.call("nn.bias_add", result, bias, axis=bias_axis) if bias else result


@emits(nn.ConvOp, nn.ConvTransposeOp, quant.QConvOp, quant.QConvTransposeOp)
def _conv(writer: Writer, op: nn.ConvLikeOp) -> str | None:
    if (attributes := window(op)) is None:
        return None
    channels, _, *kernel = info(op.weight).shape
    attributes |= ({"groups": op.groups} if op.groups > 1 else {}) | {"channels": channels, "kernel_size": kernel}
    if not isinstance(op, nn.TransposedOp):
        return _layer(writer, op, f"conv{len(kernel)}d", len(kernel) == 2, 1, **attributes)
    if not is_plain(op):
        return None
    attributes |= {"output_padding": op.output_padding} if op.output_padding else {}
    return _layer(writer, op, f"conv{len(kernel)}d_transpose", False, 1, _inputs_first(writer, op), **attributes)


def _inputs_first(writer: Writer, op: nn.TransposedOp) -> str:
    """A transposed convolution's weight as [inputs, outputs / groups, kernel...]."""
    grouped, axes, shape = inputs_first(op)
    if (array := build.array_of(op.weight)) is not None:
        return writer.text(array.reshape(grouped).transpose(axes).reshape(shape))
    swapped = writer.call("transpose", writer.call("reshape", op.weight, newshape=grouped), axes=axes)
    return writer.call("reshape", swapped, newshape=shape)


@emits(nn.MatmulOp, quant.QMatmulOp)
def _matmul(writer: Writer, op: nn.MatmulLikeOp) -> str | None:
    lhs, rhs = info(op.lhs), info(op.rhs)
    if not op.transpose_rhs or lhs.shape[:-2] != rhs.shape[:-2] or lhs.rank > 3:
        return None
    if lhs.rank == 3:
        return _layer(writer, op, "batch_matmul", False, -1, transpose_b=True)
    return _layer(writer, op, "dense", True, -1, units=rhs.shape[0] if isinstance(rhs.shape[0], int) else None)
