"""Ops that rearrange, repeat, split and join elements."""

from collections.abc import Sequence
from itertools import pairwise

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.dims import Dim, Shape, product
from ....dialects.limits import MAX_RANK
from ....dialects.nn import build
from ....dialects.tensors import DType, info, may_equal, replace_dim, require
from ...lowering import movement
from ...lowering.unsupported import choose
from ..converters import MAX_FIELDS, Dims, Ints, Value, Values, converts
from .layouts import relayout


def _new_shape(old: Shape, codes: Sequence[Dim], allowzero: bool) -> list[Dim]:
    """0 keeps a size, -1 infers one, -2 keeps the rest, -3 merges two, and -4 splits one into the next two."""
    shape, pending, at = [], list(codes), 0
    while pending:
        code = pending.pop(0)
        used = 2 if code == -3 else 1 if code == -4 or (code == 0 and not allowzero) else 0
        require(not used or at + used <= len(old), f"newshape {list(codes)} has more axes than {list(old)}")
        if code == -2:
            shape += old[at:]
        elif code == -4:
            require(len(pending) > 1, "-4 in newshape must be followed by two sizes")
            first, second, *pending = pending
            shape += [old[at] // second if first == -1 else first, old[at] // first if second == -1 else second]
        else:
            shape.append(product(old[at : at + used]) if used else code)
        at = len(old) if code == -2 else at + max(used, 1)
    if shape.count(-1) == 1 and (known := product(replace_dim(tuple(shape), shape.index(-1)))) != 0:
        shape[shape.index(-1)] = product(old) // known
    return shape


@converts("reshape")
def _reshape(data: Value, *, newshape: Dims, allowzero: bool = False) -> Operand:
    return nn.ReshapeOp(data, shape=_new_shape(info(data).shape, newshape, allowzero))


@converts("contrib_reverse_reshape")
def _reverse_reshape(data: Value, *, newshape: Dims, allowzero: bool = False) -> Operand:
    return nn.ReshapeOp(data, shape=_new_shape(info(data).shape[::-1], newshape[::-1], allowzero)[::-1])


@converts("reshape_like")
def _reshape_like(
    data: Value,
    other: Value,
    *,
    lhs_begin: int = 0,
    lhs_end: int | None = None,
    rhs_begin: int = 0,
    rhs_end: int | None = None,
) -> Operand:
    shape = list(info(data).shape)
    shape[lhs_begin:lhs_end] = info(other).shape[rhs_begin:rhs_end]
    return nn.ReshapeOp(data, shape=shape)


@converts("nn.batch_flatten")
def _batch_flatten(data: Value) -> Operand:
    shape = info(data).shape
    return nn.ReshapeOp(data, shape=[*shape[:1], product(shape[1:])])


@converts("expand_dims")
def _expand_dims(data: Value, *, axis: int, num_newaxis: int = 1) -> Operand:
    start = build.positive_axis(axis, info(data).rank + 1)
    return build.unsqueeze(data, range(start, start + min(num_newaxis, MAX_RANK + 1)))


@converts("squeeze")
def _squeeze(data: Value, *, axis: Ints | None = None) -> Operand:
    return build.squeeze(data, axis)


@converts("transpose")
def _transpose(data: Value, *, axes: Ints = ()) -> Operand:
    rank = info(data).rank
    return nn.TransposeOp(data, axes=[build.positive_axis(axis, rank) for axis in axes or range(rank)[::-1]])


@converts("broadcast_to")
def _broadcast_to(data: Value, *, shape: Dims, dtype: DType | None = None) -> Operand:
    return nn.BroadcastOp(data, shape=shape)


@converts("broadcast_to_like")
def _broadcast_to_like(data: Value, other: Value) -> Operand:
    return nn.BroadcastOp(data, shape=info(other).shape)


@converts("concatenate")
def _concatenate(parts: Values, *, axis: int = 0) -> Operand:
    return build.concat(parts, axis)


@converts("stack")
def _stack(parts: Values, *, axis: int = 0) -> Operand:
    return movement.stack(parts, axis)


@converts("split")
def _split(data: Value, *, indices_or_sections: int | Ints, axis: int = 0) -> list[Value]:
    size, cuts = info(data).shape[build.positive_axis(axis, info(data).rank)], indices_or_sections
    if not isinstance(cuts, int):
        return build.split(data, axis, [end - start for start, end in pairwise([0, *cuts, size])])
    require(0 < cuts <= MAX_FIELDS and may_equal(size % cuts, 0), f"cannot split {size} into {cuts} equal parts")
    return build.split(data, axis, [size // cuts] * cuts)


@converts("tile")
def _tile(data: Value, *, reps: Dims) -> Operand:
    return movement.tile(data, reps)


@converts("repeat")
def _repeat(data: Value, *, repeats: int, axis: int = 0) -> Operand:
    return movement.repeat(data, repeats, axis)


@converts("reverse")
def _reverse(data: Value, *, axis: int) -> Operand:
    return movement.flip(data, [axis])


@converts("layout_transform")
def _layout_transform(data: Value, *, src_layout: str, dst_layout: str) -> Operand:
    return relayout(data, src_layout, dst_layout)


@converts("meshgrid")
def _meshgrid(vectors: Values, *, indexing: str = "ij") -> list[Value]:
    axes = list(range(len(vectors)))
    if choose({"ij": False, "xy": True}, indexing, "indexing"):
        axes[:2] = axes[:2][::-1]
    shape = [product(info(vectors[axis]).shape) for axis in axes]
    return [build.broadcast_to(build.along(x, axis, len(axes)), shape) for x, axis in zip(vectors, axes, strict=True)]
