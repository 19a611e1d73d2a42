"""Reductions, scans and sorting."""

from typing import Any

import numpy as np

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.dims import product
from ....dialects.nn import build
from ....dialects.tensors import DType, info
from ...lowering import movement
from ...lowering.unsupported import choose
from ..converters import INT32, Ints, Value, converts


def _axes(data: Value, axis: Ints | None, exclude: bool) -> list[int]:
    rank = info(data).rank
    if not axis:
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


@converts("cumsum")
def _cumsum(data: Value, *, axis: int | None = None, dtype: DType | None = None, exclusive: bool = False) -> Operand:
    data = build.cast(data if axis is not None else build.reshape(data, [-1]), dtype or info(data).dtype)
    return movement.cumsum(data, axis or 0, exclusive)


@converts("topk")
def _top_k(
    data: Value, *, k: int = 1, axis: int = -1, ret_type: str = "both", is_ascend: bool = False, dtype: DType = INT32
) -> Operand | tuple[Operand, ...]:
    """A k below 1 takes all elements."""
    values, indices = movement.top_k(data, k if k > 0 else info(data).shape[axis], axis, not is_ascend)
    indices = build.cast(indices, dtype)
    return choose({"both": (values, indices), "values": values, "indices": indices}, ret_type, "ret_type")


@converts("sort", ret_type="values")
@converts("argsort", ret_type="indices")
def _sort(data: Value, *, ret_type: str, axis: int = -1, is_ascend: bool = True, dtype: DType = INT32) -> Any:
    return _top_k(data, k=0, axis=axis, ret_type=ret_type, is_ascend=is_ascend, dtype=dtype)


@converts("searchsorted")
def _search_sorted(sequence: Value, values: Value, *, right: bool = False, dtype: DType = INT32) -> Operand:
    """The place of a value is the number of elements before it."""
    compare = nn.LessEqualOp if right else nn.LessOp
    before = compare(build.unsqueeze(sequence, [-2] * (info(values).rank > 0)), build.unsqueeze(values, [-1]))
    return build.reduce(build.cast(before, dtype), "sum", [-1])
