"""Ops that cut, pick and replace elements."""

import numpy as np

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.dims import Dim, product
from ....dialects.nn import build
from ....dialects.tensors import broadcast, info, replace_dim, require
from ...lowering import movement
from ...lowering.arithmetic import add, alike, greatest, least, less, sub, where
from ...lowering.sizes import dims_of, numbers_of
from ...lowering.unsupported import choose, support
from ..converters import Dims, Ints, Value, Values, converts

_COMBINATIONS = {"update": "replace", "add": "add", "mul": "mul", "min": "min", "max": "max"}


@converts("strided_slice")
def _strided_slice(
    data: Value, *, begin: Dims, end: Dims, strides: Ints = (), slice_mode: str = "end", axes: Ints | None = None
) -> Value:
    by_size = choose({"end": False, "size": True}, slice_mode, "slice_mode")
    shape = info(data).shape
    starts: list[Dim] = [0] * len(shape)
    sizes, steps = list(shape), [1] * len(shape)
    for index, axis in enumerate(range(max(len(begin), len(end))) if axes is None else axes):
        axis = build.positive_axis(axis, len(shape))
        start, stop = (bounds[index] if index < len(bounds) else None for bounds in (begin, end))
        step = strides[index] if index < len(strides) and not by_size else 1
        if by_size:
            start = (start or 0) + (shape[axis] if isinstance(start, int) and start < 0 else 0)
            stop = None if stop is None or (isinstance(stop, int) and stop < 0) else start + stop
        cut = build.slice_axis(data, axis, start, stop, step)
        if cut is not data and isinstance(op := cut.owner, nn.SliceOp):
            starts[axis], sizes[axis], steps[axis] = op.starts[axis], op.shape[axis], op.all_steps[axis]
    return nn.SliceOp(data, starts=starts, shape=sizes, steps=steps if set(steps) != {1} else ()).result


@converts("slice_like")
def _slice_like(data: Value, other: Value, *, axes: Ints = ()) -> Operand:
    rank = info(data).rank
    for axis in axes or range(min(rank, info(other).rank)):
        data = build.narrow(data, axis, 0, info(other).shape[build.positive_axis(axis, rank)])
    return data


@converts("strided_set")
def _strided_set(data: Value, updates: Value, begin: Value, end: Value, strides: Value) -> Operand:
    numbered = nn.IotaOp(shape=info(data).shape).result
    bounds = {"begin": dims_of(begin, "begin"), "end": dims_of(end, "end"), "strides": numbers_of(strides, "strides")}
    places = build.unsqueeze(_strided_slice(numbered, **bounds), [-1])
    return build.reshape(nn.ScatterNdOp(build.reshape(data, [-1]), places, updates), info(data).shape)


@converts("take")
def _take(data: Value, indices: Value, *, axis: int | None = None, batch_dims: int = 0, mode: str = "clip") -> Operand:
    mode = choose({"clip": "clip", "wrap": "wrap", "fast": "checked"}, mode, "mode")
    if axis is None:
        return nn.TakeOp(build.reshape(data, [-1]), indices, axis=0, mode=mode)
    shape, wanted = info(data).shape, info(indices).shape
    axis = build.positive_axis(axis, len(shape))
    if not batch_dims:
        return nn.TakeOp(data, indices, axis=axis, mode=mode)
    shared = batch_dims + len(wanted) * (batch_dims < 0)
    require(0 <= shared <= axis, f"batch_dims must lie between 0 and the axis, {axis}")
    if mode == "clip":
        indices = least(greatest(indices, 0), shape[axis] - 1)
    elif mode == "wrap":
        indices = nn.ModOp(*alike(indices, shape[axis])).result
    count = product(wanted[shared:])
    lined_up = build.reshape(indices, [*wanted[:shared], *[1] * (axis - shared), count, *[1] * (len(shape) - axis - 1)])
    picked = nn.GatherOp(data, build.broadcast_to(lined_up, replace_dim(shape, axis, count)), axis=axis)
    return build.reshape(picked, replace_dim(shape, axis, *wanted[shared:]))


@converts("gather")
def _gather(data: Value, indices: Value, *, axis: int) -> Operand:
    return nn.GatherOp(data, indices, axis=build.positive_axis(axis, info(data).rank))


@converts("gather_nd")
def _gather_nd(data: Value, indices: Value, *, batch_dims: int = 0, index_rank: int | None = None) -> Operand:
    """Relay has the coordinates along the first axis of the indices."""
    return nn.GatherNdOp(data, build.move_axis(indices, 0, -1), batch_axes=batch_dims)


@converts("adv_index")
def _advanced_index(operands: Values) -> Operand:
    data, *indices = operands
    shape = broadcast(*(info(index).shape for index in indices))
    return nn.GatherNdOp(
        data, movement.stack([build.broadcast_to(build.cast(i, np.int64), shape) for i in indices], -1)
    )


@converts("scatter_nd")
def _scatter_nd(data: Value, indices: Value, updates: Value, *, mode: str = "update") -> Operand:
    return nn.ScatterNdOp(data, build.move_axis(indices, 0, -1), updates, combine=choose(_COMBINATIONS, mode, "mode"))


@converts("scatter_elements", "scatter")
@converts("scatter_add", reduction="add")
def _scatter(data: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "update") -> Operand:
    return movement.scatter(data, indices, updates, axis, choose(_COMBINATIONS, reduction, "reduction"))


@converts("trilu")
def _triangle(data: Value, diagonal: Value, *, upper: bool = True) -> Operand:
    return movement.triangle(data, upper, build.cast(diagonal, np.int64))


@converts("sequence_mask")
def _sequence_mask(data: Value, lengths: Value, *, mask_value: float = 0, axis: int = 0) -> Operand:
    support(axis in (0, 1), f"its axis is {axis}")
    lengths = build.along(build.cast(lengths, np.int64), 1 - axis, info(data).rank)
    return where(less(movement.positions(info(data).shape, axis), lengths), data, mask_value)


@converts("reverse_sequence")
def _reverse_sequence(data: Value, lengths: Value, *, seq_axis: int = 1, batch_axis: int = 0) -> Operand:
    shape = info(data).shape
    seq_axis = build.positive_axis(seq_axis, len(shape))
    lengths = least(build.along(build.cast(lengths, np.int64), batch_axis, len(shape)), shape[seq_axis])
    steps = movement.positions(shape, seq_axis)
    sources = where(less(steps, lengths), sub(add(lengths, -1), steps), steps)
    return nn.GatherOp(data, build.broadcast_to(sources, shape), axis=seq_axis)
