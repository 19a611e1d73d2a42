"""Reading and writing at places that tensors give."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.dims import product
from ....dialects.nn import build
from ....dialects.nn.build import array_of, shape_of
from ....dialects.tensors import Tensor, broadcast
from ...lowering import movement
from ...lowering.arithmetic import Term, add, dtype_of, where
from ...lowering.unsupported import choose, support
from .operands import Converters, each, typed

type Indices = Sequence[SSAValue | None]


def _coordinates(x: SSAValue, indices: Indices) -> tuple[list[int], SSAValue, list[int]]:
    """The order of x's axes with the indexed ones first, the stacked indices, and torch's order of the result."""
    given = {axis: build.cast(index, np.int64) for axis, index in enumerate(indices) if index is not None}
    support(all(index is None or dtype_of(index).kind == "i" for index in indices), "its index is a mask")
    shape, rest = broadcast(*map(shape_of, given.values())), [a for a in range(len(shape_of(x))) if a not in given]
    stacked = movement.stack([build.broadcast_to(index, shape) for index in given.values()], -1)
    # The picked axes stay where the indices stood, unless those stood apart.
    first = min(given) if max(given) - min(given) < len(given) else 0
    others = list(range(len(shape), len(shape) + len(rest)))
    return [*given, *rest], stacked, [*others[:first], *range(len(shape)), *others[first:]]


def _counts_up(index: SSAValue) -> bool:
    """Whether `index` holds 0, 1, 2 and so on."""
    while isinstance(op := index.owner, nn.ReshapeOp) or (isinstance(op, nn.AddOp) and _is_zero(op.rhs)):
        index = op.operands[0]
    array = array_of(index)
    counts = isinstance(op, nn.IotaOp) or (array is not None and (array.ravel() == np.arange(array.size)).all())
    return dtype_of(index).kind == "i" and bool(counts)


def _is_zero(value: SSAValue) -> bool:
    return (array := array_of(value)) is not None and array.tolist() == 0


def _corner(x: SSAValue, indices: Indices) -> Operand | None:
    """The slice that the indices read, if they read one in order, as `transformers` does with a padding mask."""
    shapes = [shape_of(index) for index in indices if index is not None and _counts_up(index)]
    axes = [axis - len(shape) for shape in shapes for axis, size in enumerate(shape) if size != 1]
    if len(shapes) != len(shape_of(x)) or axes != sorted(set(axes)):
        return None
    return nn.SliceOp(x, starts=[0] * len(shapes), shape=list(map(product, shapes)))


def _index(out: Tensor, x: SSAValue, indices: Indices) -> Operand:
    if (corner := _corner(x, indices)) is not None:
        return build.reshape(corner, out.shape)
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and dtype_of(given[0][1]).kind == "i":
        return nn.TakeOp(x, given[0][1], axis=given[0][0])
    leading, stacked, order = _coordinates(x, indices)
    return build.transpose(nn.GatherNdOp(build.transpose(x, leading), stacked), order)


def _index_put(out: Tensor, x: SSAValue, indices: Indices, values: SSAValue, accumulate: bool = False) -> Operand:
    *skipped, mask = indices
    values = build.cast(values, out.dtype)
    if (
        mask is not None
        and dtype_of(mask).kind == "b"
        and all(index is None for index in skipped)
        and not shape_of(values)
    ):
        mask = build.reshape(mask, [*shape_of(mask), *[1] * (out.rank - len(skipped) - len(shape_of(mask)))])
        return where(mask, add(x, values) if accumulate else values, x)
    leading, stacked, order = _coordinates(x, indices)
    values = build.reshape(values, [*[1] * (len(order) - len(shape_of(values))), *shape_of(values)])
    values = build.transpose(values, np.argsort(order).tolist())
    updated = nn.ScatterNdOp(build.transpose(x, leading), stacked, values, combine="add" if accumulate else "replace")
    return build.transpose(updated, np.argsort(leading).tolist())


def _scatter(out: Tensor, x: SSAValue, dim: int, index: SSAValue, source: Term, reduce: str | None = None) -> Operand:
    updates = typed(out.dtype, source)
    for axis, size in enumerate(shape_of(index) if shape_of(updates) else ()):
        updates = build.narrow(updates, axis, 0, size)
    combine = choose({None: "replace", "add": "add", "multiply": "mul"}, reduce, "reduction")
    return movement.scatter(x, index, updates, build.positive_axis(dim, out.rank), combine)


def _index_select(out: Tensor, x: SSAValue, dim: int, index: SSAValue) -> Operand:
    return build.reshape(nn.TakeOp(x, index, axis=build.positive_axis(dim, out.rank)), out.shape)


OPS: Converters = {
    **each("index _unsafe_index", _index),
    "index_put": _index_put,
    "index_select": _index_select,
    "embedding": lambda out, weight, indices, *_: nn.TakeOp(weight, indices, axis=0),
    "gather": lambda out, x, dim, index, sparse_grad=False: nn.GatherOp(
        x, index, axis=build.positive_axis(dim, out.rank)
    ),
    "scatter": _scatter,
    "scatter_add": partial(_scatter, reduce="add"),
    "one_hot": lambda out, x, classes=-1: movement.one_hot(x, out.shape[-1], -1, typed(out.dtype, 1), 0),
}
