"""Ops that move elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...dialects import nn, quant
from ...dialects.tensors import info, replace_dim
from ..expansion import Inexpressible
from .writer import Emitters, Source, Value, Writer


def _order(x: Source) -> tuple[int, ...]:
    return x.order if isinstance(x, Value) else tuple(range(x.ndim))


def sliced(writer: Writer, x: Source, starts: Sequence[Any], shape: Sequence[Any]) -> Source:
    if tuple(shape) == x.shape:
        return x
    order = _order(x)
    starts, shape = ([values[axis] for axis in order] for values in (starts, shape))
    return writer.op(
        "slice", [writer.arranged(x, order), writer.size(starts), writer.size(shape)], shape, x.dtype
    ).viewed(order)


def joined(writer: Writer, parts: Sequence[Source], axis: int) -> Source:
    if len(parts) == 1:
        return parts[0]
    order, shape = _order(parts[-1]), replace_dim(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    stored: Any = [shape[index] for index in order]
    operands = [writer.arranged(part, order) for part in parts]
    return writer.op("concat", operands, stored, parts[0].dtype, axis=f"{order.index(axis)} : i32").viewed(order)


def padded(writer: Writer, x: Source, before: Sequence[Any], after: Sequence[Any], value: Source) -> Source:
    if not any((*before, *after)):
        return x
    order = _order(x)
    widths = writer.size([side[axis] for axis in order for side in (before, after)])
    shape = [before[axis] + x.shape[axis] + after[axis] for axis in order]
    return writer.op("pad", [writer.arranged(x, order), widths, writer.reshaped(value, [1])], shape, x.dtype).viewed(
        order
    )


def repeated(writer: Writer, x: Source, shape: Sequence[int]) -> Source:
    x = writer.ranked(x, len(shape))
    counts = [whole // own for whole, own in zip(shape, x.shape, strict=True)]
    return x if x.shape == tuple(shape) else writer.op("tile", [x, writer.size(counts)], shape, x.dtype)


def _transpose(writer: Writer, op: nn.TransposeOp, x: Source) -> Value:
    """Only the order is noted. The elements move when an op needs them to."""
    return writer.arranged(x, _order(x)).viewed([op.axes.index(axis) for axis in _order(x)])


def _slice(writer: Writer, op: nn.SliceOp, x: Source) -> Source | None:
    return sliced(writer, x, op.starts, op.shape) if set(op.all_steps) == {1} else None


def _pad(writer: Writer, op: nn.PadOp, x: Source, value: Source) -> Source | None:
    rank = len(x.shape)
    return padded(writer, x, op.padding[:rank], op.padding[rank:], value) if op.mode == "constant" else None


def _take(writer: Writer, op: nn.TakeOp, x: Source, indices: Source) -> Value:
    """TOSA cannot raise an error, so an index that `checked` would refuse is clipped."""
    size, outer, count = x.shape[op.axis], math.prod(x.shape[: op.axis]), math.prod(indices.shape)
    if not isinstance(indices, Value):
        places = np.take(np.arange(size, dtype=np.int32), indices, mode="clip" if op.mode == "clip" else "wrap")
    elif op.mode == "wrap":
        raise Inexpressible("it lacks indices that wrap")
    else:
        places = writer.cast(indices, np.promote_types(indices.dtype, np.int32))
        if op.mode == "checked":
            is_inside = writer.binary("greater_equal", places, 0, dtype=bool)
            places = writer.elementwise("select", [is_inside, places, writer.binary("add", places, size)])
        places = writer.clipped(places, 0, size - 1)
    places = writer.cast(places, np.int64 if x.dtype == np.int64 else np.int32)
    inner = math.prod(x.shape[op.axis + 1 :])
    operands = (
        writer.reshaped(x, [outer, size, inner]),
        repeated(writer, writer.reshaped(places, [count]), [outer, count]),
    )
    return writer.reshaped(writer.op("gather", operands, [outer, count, inner], x.dtype), info(op.result).sizes)


def _lookup(writer: Writer, op: quant.LookupOp, x: Value, table: Source) -> Value | None:
    if not info(op.input).dtype == info(op.table).dtype == np.int8:
        return None
    return writer.op("table", [x.stored, table], x.stored.shape, np.int8).viewed(x.order)


EMITTERS: Emitters = {
    nn.ReshapeOp: lambda writer, op, x: writer.reshaped(x, op.shape),
    nn.BroadcastOp: lambda writer, op, x: repeated(writer, x, op.shape),
    nn.ConcatOp: lambda writer, op, *parts: joined(writer, parts, op.axis),
    nn.TransposeOp: _transpose,
    nn.SliceOp: _slice,
    nn.PadOp: _pad,
    nn.TakeOp: _take,
    quant.LookupOp: _lookup,
}
