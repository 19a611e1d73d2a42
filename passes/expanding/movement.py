"""Ops that move elements, as views, concats and gathers."""

import functools

import numpy as np
from xdsl.ir import SSAValue

from ...backends.reference.windows import resize_taps
from ...dialects import cpu, nn
from ...dialects.base import Operand
from ...dialects.nn.build import along, broadcast_to, cast, concat, move_axis, reshape, shape_of, unsqueeze
from ...dialects.tensors import Array, info, replace_dim
from .registry import expands


@expands(nn.TakeOp)
def _take(op: nn.TakeOp, x: SSAValue, indices: SSAValue) -> Operand | None:
    shape, index_shape = info(x).sizes, info(indices).sizes
    size, before, after = shape[op.axis], shape[: op.axis], shape[op.axis + 1 :]
    if not size:
        return None
    table = reshape(move_axis(x, op.axis, -1), [*before, *[1] * len(index_shape), *after, size])
    if op.mode == "wrap":
        indices = nn.ModOp(cast(indices, np.int64), np.int64(size)).result
    return cpu.GatherOp(table, reshape(indices, [*index_shape, *[1] * len(after)]), checked=op.mode == "checked")


@expands(nn.GatherOp)
def _gather(op: nn.GatherOp, x: SSAValue, indices: SSAValue) -> Operand | None:
    shape, index_shape = info(x).shape, info(indices).shape
    if not shape[op.axis] or replace_dim(shape, op.axis) != replace_dim(index_shape, op.axis):
        return None
    return cpu.GatherOp(unsqueeze(move_axis(x, op.axis, -1), [op.axis]), indices, checked=True)


def _picked(x: Operand, indices: Array, axis: int) -> Operand:
    return nn.TakeOp(x, indices, axis=axis, mode="clip")


@expands(nn.PadOp)
def _pad(op: nn.PadOp, x: SSAValue, value: SSAValue) -> Operand | None:
    shape, padded = info(x).sizes, x
    if not all(shape):
        return None
    for axis, widths in enumerate(np.array(op.padding, int).reshape(2, -1).T.tolist()):
        if op.mode == "constant":
            before, after = ([broadcast_to(value, replace_dim(shape_of(padded), axis, w))] if w else [] for w in widths)
            padded = concat([*before, padded, *after], axis)
        elif any(widths):
            padded = _picked(padded, np.pad(np.arange(shape[axis]), widths, op.mode), axis)  # pyright: ignore
    return padded


@expands(nn.ResizeOp)
def _resize(op: nn.ResizeOp, x: SSAValue) -> Operand | None:
    rank, dtype = info(x).rank, info(x).dtype
    if op.mode != "nearest" and dtype != np.float32:
        return None
    resized: Operand = x
    # Inner axes first, so that the last and largest step copies the longest runs.
    for axis in reversed(range(rank)):
        if taps := resize_taps(op, axis):
            parts = [_picked(resized, indices, axis) for indices in taps[0]]
            if op.mode != "nearest":
                parts = [
                    nn.MulOp(part, along(w.astype(dtype), axis, rank)) for part, w in zip(parts, taps[1], strict=True)
                ]
            resized = functools.reduce(lambda total, part: nn.AddOp(total, part), parts)
    return resized
