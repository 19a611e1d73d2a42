"""Reductions, norms and pools, as sums and maxima along rows or over windows, and elementwise steps."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from ...backends.reference.windows import window_counts
from ...dialects import cpu, nn, quant
from ...dialects.base import Operand, as_value
from ...dialects.nn.build import along, cast, like, move_axis, reduce, reshape, transpose
from ...dialects.tensors import Array, info
from .registry import expands


def along_rows(x: Operand, kind: str) -> SSAValue:
    return reduce(x, kind, [-1], keepdims=True)


def _reduced(x: SSAValue, kind: str, axes: Sequence[int], dtype: DTypeLike) -> SSAValue:
    """In `dtype`, with the kept axes in order, in any shape."""
    shape = info(x).sizes
    axes = sorted(axis for axis in axes if shape[axis] != 1)
    if not axes:
        return cast(x, dtype)
    count, kept = math.prod(shape[axis] for axis in axes), [axis for axis in range(len(shape)) if axis not in axes]
    if axes == [len(shape) - 1]:
        return along_rows(cast(x, dtype), kind)
    inner = math.prod(shape[axes[-1] + 1 :])
    if inner == 1 or kind == "prod" or math.prod(shape[axes[0] : axes[-1] + 1]) != count:
        return along_rows(cast(reshape(transpose(x, [*kept, *axes]), [-1, count]), dtype), kind)
    columns = reshape(x, [-1, count, inner])
    return cpu.PoolOp(columns, kind=kind, dtype=dtype, kernel=[count], channels_last=True).result


@expands(nn.ReduceOp)
def _reduce(op: nn.ReduceOp, x: SSAValue) -> Operand | None:
    (shape, dtype), is_mean = info(x), op.kind == "mean"
    if dtype.kind == "b" or (op.axes == (len(shape) - 1,) and op.keepdims and not is_mean and shape[-1] != 1):
        return None
    wide = np.int64 if is_mean and dtype.kind != "f" else np.float32 if dtype == np.float16 else dtype
    total = _reduced(x, "sum" if is_mean else op.kind, op.axes, wide)
    if is_mean:
        total = nn.DivOp(total, like(math.prod(info(x).sizes[axis] for axis in op.axes), total))
    return reshape(cast(total, dtype), info(op.result).shape)


@expands(nn.ArgReduceOp)
def _arg_reduce(op: nn.ArgReduceOp, x: SSAValue) -> Operand | None:
    if info(x).dtype.kind == "b":
        return None
    rows, size = move_axis(x, op.axis, -1), info(x).sizes[op.axis]
    found = nn.EqualOp(rows, along_rows(rows, op.kind))
    if info(x).dtype.kind == "f":  # as in NumPy, NaN beats every number
        is_nan = nn.NotEqualOp(rows, rows)
        found = nn.WhereOp(cast(along_rows(cast(is_nan, np.int32), "max"), bool), is_nan, found)
    places = nn.WhereOp(found, np.arange(size), np.int64(-1 if op.last else size))
    return reshape(along_rows(places, "max" if op.last else "min"), info(op.result).shape)


def _averaged(op: quant.AveragingOp, sums: Operand, real: Array, counts: Array) -> Operand:
    """`real` of the `counts` elements behind each sum are not padding."""
    total = nn.SubOp(sums, nn.MulOp(cast(op.input_zero_point, info(as_value(sums)).dtype), like(real, sums)))
    scale = nn.DivOp(op.input_scale, counts.astype(np.float32))
    rounding = {name: getattr(op, name) for name in quant.RequantizeOp.parameters()}
    return quant.RequantizeOp(total, scale, np.int32(0), op.scale, op.zero_point, **rounding)


def _sum_type(x: SSAValue, count: int) -> DTypeLike:
    dtype = info(x).dtype
    if dtype.kind == "f":
        return np.promote_types(dtype, np.float32)
    return np.int32 if count * 256**dtype.itemsize < 2**31 else np.int64


@expands(quant.QMeanOp)
def _qmean(op: quant.QMeanOp, x: SSAValue, *_: SSAValue) -> Operand:
    count = math.prod(info(x).sizes[axis] for axis in op.axes)
    sums = _reduced(x, "sum", op.axes, _sum_type(x, count))
    return reshape(_averaged(op, sums, np.array(count), np.array(count)), info(op.result).shape)


def _pooled(op: nn.PoolOp, kind: str, dtype: DTypeLike) -> Operand:
    return cpu.PoolOp(op.input, kind=kind, dtype=dtype, **{name: getattr(op, name) for name in nn.PoolOp.parameters()})


def _counts(op: nn.PoolOp, count_padding: bool) -> Array:
    counts = window_counts(op, count_padding)
    return np.asarray(counts.flat[0]) if (counts == counts.flat[0]).all() else counts


@expands(nn.MaxPoolOp)
def _max_pool(op: nn.MaxPoolOp, x: SSAValue) -> Operand:
    return _pooled(op, "max", info(x).dtype)


@expands(nn.AvgPoolOp)
def _avg_pool(op: nn.AvgPoolOp, x: SSAValue) -> Operand:
    sums = _pooled(op, "sum", _sum_type(x, math.prod(op.kernel)))
    return cast(nn.DivOp(sums, like(np.maximum(_counts(op, op.count_padding), 1), sums)), info(x).dtype)


@expands(quant.QAvgPoolOp)
def _qavg_pool(op: quant.QAvgPoolOp, x: SSAValue, *_: SSAValue) -> Operand:
    sums = _pooled(op, "sum", _sum_type(x, math.prod(op.kernel)))
    return _averaged(op, sums, _counts(op, False), np.maximum(_counts(op, op.count_padding), 1))


@expands(nn.AdaptivePoolOp)
def _adaptive_pool(op: nn.AdaptivePoolOp, x: SSAValue) -> Operand | None:
    sizes = list(zip(op.split(info(x).shape)[2], op.size, strict=True))
    if set(op.size) == {1}:
        axes = [axis + (1 if op.channels_last else 2) for axis in range(len(sizes))]
        return reduce(x, "mean" if op.kind == "avg" else "max", axes, keepdims=True)
    if any(size % pooled for size, pooled in sizes):
        return None
    kernel = [size // pooled for size, pooled in sizes]
    pool = nn.AvgPoolOp if op.kind == "avg" else nn.MaxPoolOp
    return pool(x, kernel=kernel, strides=kernel, channels_last=op.channels_last)


@expands(nn.SoftmaxOp, nn.LogSoftmaxOp)
def _softmax(op: nn.ExponentialOp, x: SSAValue) -> Operand | None:
    if info(x).dtype != np.float32:
        return None
    rows = move_axis(x, op.axis, -1)
    below = nn.SubOp(rows, along_rows(rows, "max"))
    weights = nn.ExpOp(below)
    total = along_rows(weights, "sum")
    if isinstance(op, nn.LogSoftmaxOp):
        return move_axis(nn.SubOp(below, nn.LogOp(total)), -1, op.axis)
    return move_axis(nn.MulOp(weights, nn.DivOp(like(1, x), total)), -1, op.axis)


@expands(nn.LayerNormOp)
def _layer_norm(op: nn.LayerNormOp, x: SSAValue, scale: SSAValue, bias: SSAValue) -> Operand | None:
    if info(x).dtype != np.float32:
        return None
    centred = nn.SubOp(x, along_rows(x, "mean"))
    factor = nn.RsqrtOp(nn.AddOp(along_rows(nn.MulOp(centred, centred), "mean"), like(op.epsilon, x)))
    return nn.AddOp(nn.MulOp(nn.MulOp(centred, factor), scale), bias)


@expands(nn.BatchNormOp)
def _batch_norm(op: nn.BatchNormOp, x: SSAValue, *vectors: SSAValue) -> Operand:
    scale, bias, mean, variance = (along(vector, op.axis, info(x).rank) for vector in vectors)
    factor = nn.DivOp(scale, nn.SqrtOp(nn.AddOp(variance, like(op.epsilon, x))))
    return nn.AddOp(nn.MulOp(nn.SubOp(x, mean), factor), bias)


@expands(quant.QNormalizeOp)
def _qnormalize(op: quant.QNormalizeOp, x: SSAValue) -> Operand:
    # Rows are short enough that all but the last product fit int32.
    narrow, length = cast(x, np.int32), info(x).sizes[-1]
    total, squares = along_rows(narrow, "sum"), along_rows(cast(nn.MulOp(narrow, narrow), np.int64), "sum")
    wide_total = cast(total, np.int64)
    spread = nn.SubOp(nn.MulOp(squares, np.int64(length)), nn.MulOp(wide_total, wide_total))
    root = nn.ClipOp(cpu.IsqrtOp(nn.AddOp(spread, np.int64(op.epsilon))), min=1)
    centred = cast(nn.SubOp(nn.MulOp(narrow, np.int32(length)), total), np.int64)
    product = nn.MulOp(centred, nn.DivOp(np.int64(2**46), root))
    return cast(nn.ShiftRightOp(nn.AddOp(product, np.int64(2**29)), np.int64(30)), np.int32)
