"""Ops that make or move elements."""

import numpy as np

from ...dialects import nn
from ...dialects.names import error_at
from ...dialects.tensors import Array, info
from .interpreter import define


@define(nn.ConstantOp)
def _constant(op: nn.ConstantOp) -> Array:
    return op.array


@define(nn.SizesOp)
def _sizes(op: nn.SizesOp) -> Array:
    return np.array(op.values, np.int64).reshape(info(op.result).sizes)


@define(nn.IotaOp)
def _iota(op: nn.IotaOp) -> Array:
    shape = info(op.result).sizes
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


@define(nn.ReshapeOp)
def _reshape(op: nn.ReshapeOp, x: Array) -> Array:
    return x.reshape(info(op.result).sizes)


@define(nn.TransposeOp)
def _transpose(op: nn.TransposeOp, x: Array) -> Array:
    return x.transpose(op.axes)


@define(nn.BroadcastOp)
def _broadcast(op: nn.BroadcastOp, x: Array) -> Array:
    return np.broadcast_to(x, info(op.result).sizes)


@define(nn.SliceOp)
def _slice(op: nn.SliceOp, x: Array) -> Array:
    from_starts = x[tuple(slice(start, None, step) for start, step in zip(op.starts, op.all_steps, strict=True))]
    return from_starts[tuple(map(slice, op.shape))]


@define(nn.ConcatOp)
def _concat(op: nn.ConcatOp, *parts: Array) -> Array:
    return np.concatenate(parts, op.axis)


@define(nn.PadOp)
def _pad(op: nn.PadOp, x: Array, value: Array) -> Array:
    widths = np.array(op.padding, int).reshape(2, -1).T
    options = {"constant_values": value} if op.mode == "constant" else {}
    return np.pad(x, widths, op.mode, **options) if x.ndim else x  # pyright: ignore


def checked_indices(op: nn.TensorOp, indices: Array, size: int) -> Array:
    outside = indices[(indices < -size) | (indices >= size)]
    if outside.size:
        raise error_at(op, f"index {outside[0]} is outside an axis of {size}")
    return indices.astype(np.int64)


@define(nn.TakeOp)
def _take(op: nn.TakeOp, x: Array, indices: Array) -> Array:
    size = x.shape[op.axis]
    if op.mode == "checked" or not size:
        return np.take(x, checked_indices(op, indices, size), op.axis)
    indices = indices.astype(np.int64)
    return np.take(x, np.clip(indices, 0, size - 1) if op.mode == "clip" else indices % size, op.axis)


@define(nn.GatherOp)
def _gather(op: nn.GatherOp, x: Array, indices: Array) -> Array:
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[op.axis] = indices
    return x[_checked_places(op, places, x)]


def _checked_places(op: nn.TensorOp, places: list[Array], x: Array) -> tuple[Array, ...]:
    return tuple(checked_indices(op, np.asarray(place), size) for place, size in zip(places, x.shape, strict=False))


@define(nn.GatherNdOp)
def _gather_nd(op: nn.GatherNdOp, x: Array, indices: Array) -> Array:
    batch = np.indices(indices.shape[:-1], sparse=True)[: op.batch_axes]
    return x[_checked_places(op, [*batch, *np.moveaxis(indices, -1, 0)], x)]


@define(nn.ScatterNdOp)
def _scatter_nd(op: nn.ScatterNdOp, x: Array, indices: Array, updates: Array) -> Array:
    result, places = x.copy(), _checked_places(op, list(np.moveaxis(indices, -1, 0)), x)
    if op.combine == "replace":
        result[places] = updates
    else:
        combine = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[op.combine]
        combine.at(result, places, updates)
    return result
