"""Reductions, scans and sorting."""

import numpy as np

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.dims import product
from ....dialects.nn import build
from ....dialects.tensors import info
from ..converters import Ints, Value, converts


def _axes(data: Value, axis: Ints | None, exclude: bool) -> list[int]:
    rank = info(data).rank
    if axis is None or not (axis or exclude):
        return list(range(rank))
    given = sorted(build.positive_axis(each, rank) for each in axis)
    return [each for each in range(rank) if each not in given] if exclude else given


@converts("sum", kind="sum")
@converts("mean", kind="mean")
@converts("prod", kind="prod")
@converts("max", "any", kind="max")
@converts("min", "all", kind="min")
def _reduce(
    data: Value, *, kind: str, axis: Ints | None = None, keepdims: bool = False, exclude: bool = False
) -> Operand:
    return build.reduce(data, kind, _axes(data, axis, exclude), keepdims)


@converts("variance")
def _variance(
    data: Value,
    mean: Value,
    *,
    axis: Ints | None = None,
    keepdims: bool = False,
    exclude: bool = False,
    unbiased: bool = False,
) -> Operand:
    axes, centred = _axes(data, axis, exclude), nn.SubOp(data, mean)
    squares = nn.MulOp(centred, centred)
    if not unbiased:
        return build.reduce(squares, "mean", axes, keepdims)
    count = nn.SizesOp(values=[product(info(data).shape[each] for each in axes) - 1], shape=[])
    return nn.DivOp(build.reduce(squares, "sum", axes, keepdims), build.cast(count, info(data).dtype))


@converts("argmax", kind="max")
@converts("argmin", kind="min")
def _arg_reduce(
    data: Value,
    *,
    kind: str,
    axis: Ints | None = None,
    keepdims: bool = False,
    exclude: bool = False,
    select_last_index: bool = False,
) -> Operand:
    """Over several axes, the index counts through them all, row by row."""
    axes, shape = _axes(data, axis, exclude), info(data).shape
    kept = [each for each in range(len(shape)) if each not in axes]
    if len(axes) != 1:
        data = build.reshape(build.transpose(data, kept + axes), [*(shape[each] for each in kept), -1])
    indices = nn.ArgReduceOp(data, kind=kind, axis=axes[0] if len(axes) == 1 else len(kept), last=select_last_index)
    return build.cast(build.unsqueeze(indices, axes if keepdims else []), np.int32)
