"""Convolutions, matrix products and pools, on int8."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ...dialects import nn, quant
from ...dialects.tensors import Array, DType, info, replace_dim
from ..expansion import Inexpressible
from ..reference.windows import window_counts
from .movement import joined, padded, repeated, sliced
from .writer import REMEDY, Emitters, Source, Value, Writer, integers

CHANNELS_LAST = (0, 2, 3, 1)
_ZERO = np.zeros(1, np.int8)


def _signed(writer: Writer, x: Source, dtype: DType, zero: Source) -> tuple[Source, Array]:
    """An 8-bit operand as int8, and its zero point."""
    offset = 128 * (dtype.kind == "u")
    if dtype.itemsize > 1 or isinstance(zero, Value) or np.ptp(zero) or not -128 <= int(zero.flat[0]) - offset < 128:
        raise Inexpressible(f"its layers take 8-bit operands with one constant zero point; {REMEDY}")
    x = writer.cast(writer.binary("sub", writer.cast(x, np.int32), offset), np.int8) if offset else x
    return x, np.array([int(zero.flat[0]) - offset], np.int8)


def _require_int32(op: quant.AccumulatingOp) -> None:
    if op.dtype != np.int32:
        raise Inexpressible(f"it accumulates in int32, not {op.dtype}; {REMEDY}")


def _planar(writer: Writer, op: nn.WindowOp, x: Source, kernel: Sequence[int]) -> tuple[Source, list[nn.WindowAxis]]:
    """x with two spatial axes, and the window on those."""
    if len(kernel) > 2:
        raise Inexpressible("windows of three or more axes are not exported")
    window = [nn.WindowAxis(1, 1, 1, 0, 0)] * (2 - len(kernel)) + op.window(tuple(kernel))
    return x if len(kernel) == 2 else writer.reshaped(x, [*x.shape[:2], 1, x.shape[2]]), window


def _fitted(
    writer: Writer, x: Source, window: Sequence[nn.WindowAxis], sizes: Sequence[int]
) -> tuple[Source, dict[str, str]]:
    """TOSA wants the last window to end where the padded input does."""
    ends = [(size - 1) * axis.stride + axis.span - axis.before for axis, size in zip(window, sizes, strict=True)]
    if min(ends) < 1:
        raise Inexpressible("its window lies in the padding alone")
    x = sliced(writer, x, (0,) * 4, [*x.shape[:2], *map(min, x.shape[2:], ends, strict=False)])
    pad = [
        width for axis, end, size in zip(window, ends, x.shape[2:], strict=True) for width in (axis.before, end - size)
    ]
    return x, {"pad": integers(pad), "stride": integers([axis.stride for axis in window])}


def _convolve(
    writer: Writer,
    x: Source,
    zero: Array,
    weight: Array,
    bias: Source,
    window: Sequence[nn.WindowAxis],
    shape: Sequence[int],
) -> Source:
    x, options = _fitted(writer, x, window, shape[2:])
    options |= {"dilation": integers([axis.dilation for axis in window]), "acc_type": "i32"}
    groups, parts = x.shape[1] // weight.shape[1], []

    def layer(name: str, x: Source, weight: Value, bias: Source) -> Value:
        operands = writer.arranged(x, CHANNELS_LAST), weight, bias, zero, _ZERO
        return writer.op(name, operands, [shape[0], *shape[2:], bias.shape[0]], np.int32, **options).viewed(
            CHANNELS_LAST
        )

    if groups > 1 and weight.shape[1] == 1:
        filters = [*weight.shape[2:], groups, shape[1] // groups]
        return layer("depthwise_conv2d", x, writer.reshaped(weight.transpose(2, 3, 0, 1), filters), bias)
    for group in range(groups):
        own_x, own_weight, own_bias = (_part(writer, *pair, group, groups) for pair in ((x, 1), (weight, 0), (bias, 0)))
        parts.append(layer("conv2d", own_x, writer.arranged(own_weight, CHANNELS_LAST), own_bias))
    return joined(writer, parts, 1)


def _part(writer: Writer, x: Source, axis: int, index: int, count: int) -> Source:
    if not isinstance(x, Value):
        return np.split(x, count, axis)[index]
    size = x.shape[axis] // count
    return sliced(writer, x, replace_dim((0,) * len(x.shape), axis, index * size), replace_dim(x.shape, axis, size))


def _spread(writer: Writer, x: Source, zero: Array, window: Sequence[nn.WindowAxis]) -> Source:
    """x with zeros after each element, on which a transposed conv is a plain one."""
    batch, channels, height, width = x.shape
    cells = writer.reshaped(writer.arranged(x, CHANNELS_LAST), [batch, height, 1, width, 1, channels])
    gaps = [0, 0, window[0].stride - 1, 0, window[1].stride - 1, 0]
    shape = [batch, height * window[0].stride, width * window[1].stride, channels]
    return writer.reshaped(padded(writer, cells, [0] * 6, gaps, zero), shape).viewed(CHANNELS_LAST)


def _qconv(
    writer: Writer, op: quant.IntegerConvOp, x: Source, weight: Source, zero: Source, bias: Source | None = None
) -> Source | None:
    if op.channels_last:
        return None
    _require_int32(op)
    if isinstance(weight, Value) or weight.dtype != np.int8:
        raise Inexpressible(f"its convs take constant int8 weights; {REMEDY}")
    (x, zero), shape = _signed(writer, x, info(op.input).dtype, zero), info(op.result).sizes
    x, window = _planar(writer, op, x, weight.shape[2:])
    weight = weight.reshape(*weight.shape[:2], *(axis.kernel for axis in window))
    if isinstance(op, nn.TransposedOp):
        x, weight = _spread(writer, x, zero, window), weight[..., ::-1, ::-1]
        cuts = [0, 0, *(max(axis.before - axis.span + 1, 0) for axis in window)]
        x = sliced(writer, x, cuts, np.subtract(x.shape, cuts).tolist())
        window = [axis._replace(stride=1, before=max(axis.span - 1 - axis.before, 0)) for axis in window]
    bias = np.zeros(shape[1], np.int32) if bias is None else bias
    return writer.reshaped(_convolve(writer, x, zero, weight, bias, window, _planar_shape(shape)), shape)


def _planar_shape(shape: Sequence[int]) -> list[int]:
    return [*shape[:2], *[1] * (4 - len(shape)), *shape[2:]]


def _qmatmul(
    writer: Writer, op: quant.QMatmulOp, lhs: Source, rhs: Source, zero: Source, bias: Source | None = None
) -> Source:
    _require_int32(op)
    (lhs, zero), (rhs, rhs_zero) = (
        _signed(writer, lhs, info(op.lhs).dtype, zero),
        _signed(writer, rhs, info(op.rhs).dtype, _ZERO),
    )
    if op.transpose_rhs:
        rank = len(rhs.shape)
        rhs = writer.arranged(rhs, [*range(rank - 2), rank - 1, rank - 2]) if isinstance(rhs, Value) else rhs.mT
    shape, depth = info(op.result).sizes, lhs.shape[-1]
    batch = shape[:-2] if len(rhs.shape) > 2 else ()
    if batch:
        lhs, rhs = (repeated(writer, x, (*batch, *x.shape[-2:])) for x in (lhs, rhs))
    count = math.prod(batch)
    rows = math.prod(shape[:-1]) // count
    operands = (
        writer.reshaped(lhs, [count, rows, depth]),
        writer.reshaped(rhs, [count, depth, shape[-1]]),
        zero,
        rhs_zero,
    )
    result = writer.reshaped(writer.op("matmul", operands, [count, rows, shape[-1]], np.int32), shape)
    return result if bias is None else writer.binary("add", result, bias)


def _max_pool(writer: Writer, op: nn.MaxPoolOp, x: Source) -> Source | None:
    if op.channels_last:
        return None
    if max(op.dilations, default=1) > 1:
        raise Inexpressible("its max pool has no dilation")
    if x.dtype not in (np.int8, np.int16, np.float32):
        raise Inexpressible(f"its max pool takes no {x.dtype}; {REMEDY}")
    (x, window), shape = _planar(writer, op, x, op.kernel), _planar_shape(info(op.result).sizes)
    x, options = _fitted(writer, x, window, shape[2:])
    options["kernel"] = integers([axis.kernel for axis in window])
    pooled = writer.op(
        "max_pool2d", [writer.arranged(x, CHANNELS_LAST)], [shape[axis] for axis in CHANNELS_LAST], x.dtype, **options
    )
    return writer.reshaped(pooled.viewed(CHANNELS_LAST), info(op.result).sizes)


def _sum_pool(writer: Writer, op: nn.AvgPoolOp, x: Source) -> Source | None:
    """TOSA's own average rounds differently, so the taps of each window are added up."""
    if op.channels_last or op.overhang:
        return None
    if x.dtype.kind == "f" or x.dtype.itemsize < 4:
        raise Inexpressible(f"it lacks this average; {REMEDY}")
    window, shape = op.window(op.kernel), info(op.result).sizes
    x = padded(
        writer,
        x,
        [0, 0, *(a.before for a in window)],
        [0, 0, *(a.after + a.stride for a in window)],
        np.zeros(1, x.dtype),
    )
    for index, axis in enumerate(window, 2):
        x = reduce(
            partial(writer.binary, "add"),
            (_strided(writer, x, index, tap * axis.dilation, shape[index], axis.stride) for tap in range(axis.kernel)),
        )
    return writer.binary("intdiv", x, window_counts(op, op.count_padding))


def _strided(writer: Writer, x: Source, axis: int, start: int, size: int, step: int) -> Source:
    origin = (0,) * len(x.shape)
    run = sliced(writer, x, replace_dim(origin, axis, start), replace_dim(x.shape, axis, size * step))
    cells, firsts, shape = (list[Any](replace_dim(x.shape, axis, size, *rest)) for rest in ([step], [1], []))
    return (
        run if step == 1 else writer.reshaped(sliced(writer, writer.reshaped(run, cells), (0, *origin), firsts), shape)
    )


EMITTERS: Emitters = {
    **dict.fromkeys((quant.QConvOp, quant.QConvTransposeOp), _qconv),
    quant.QMatmulOp: _qmatmul,
    nn.MaxPoolOp: _max_pool,
    nn.AvgPoolOp: _sum_pool,
}
