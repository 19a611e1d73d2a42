"""Shorthands that spell common tensor operations in `nn` ops, and leave out those that would do nothing.

As with an op's constructor, what they return is in no block until `graph.insert` puts it there.
Negative axes count from the end.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from ..base import Operand, as_value
from ..dims import Dim, Expr, Shape, at_least, ceil_div, maximum, minimum, product
from ..tensors import Array, as_shape, info, replace_dim, require
from .elementwise import CastOp
from .movement import BroadcastOp, ConcatOp, ReshapeOp, SliceOp, TransposeOp
from .reductions import ReduceOp
from .sources import ConstantOp


def constant(value: Any, dtype: DTypeLike | None = None) -> SSAValue:
    return ConstantOp(np.asarray(value, dtype)).result


def like(value: Any, other: Operand) -> SSAValue:
    """A constant of the same element type as `other`."""
    return constant(value, info(as_value(other)).dtype)


def array_of(value: SSAValue | None) -> Array | None:
    """The data of a constant, or None for any other value."""
    return value.owner.array if value is not None and isinstance(value.owner, ConstantOp) else None


def shape_of(x: Operand) -> Shape:
    return x.shape if isinstance(x, np.ndarray | np.generic) else info(as_value(x)).shape


def positive_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is outside a tensor of rank {rank}")
    return int(axis) % rank


def cast(x: Operand, dtype: DTypeLike) -> SSAValue:
    x = as_value(x)
    return x if info(x).dtype == dtype else CastOp(x, dtype=dtype).result


def reshape(x: Operand, shape: Sequence[Dim]) -> SSAValue:
    """One size may be -1, for whatever is left."""
    x, shape = as_value(x), as_shape(shape)
    if -1 in shape:
        known = product(replace_dim(shape, shape.index(-1)))
        require(shape.count(-1) == 1 and known != 0, f"cannot reshape {list(shape_of(x))} to {list(shape)}")
        shape = replace_dim(shape, shape.index(-1), product(shape_of(x)) // known)
    return x if shape == shape_of(x) else ReshapeOp(x, shape=shape).result


def transpose(x: Operand, axes: Sequence[int]) -> SSAValue:
    x, rank = as_value(x), len(shape_of(x))
    axes = [positive_axis(axis, rank) for axis in axes]
    return x if axes == list(range(rank)) else TransposeOp(x, axes=axes).result


def move_axis(x: Operand, source: int, destination: int) -> SSAValue:
    axes = list(range(len(shape_of(x))))
    destination = positive_axis(destination, len(axes))
    axes.insert(destination, axes.pop(positive_axis(source, len(axes))))
    return transpose(x, axes)


def unsqueeze(x: Operand, axes: Sequence[int]) -> SSAValue:
    """`axes` are places in the result."""
    shape = list(shape_of(x))
    for axis in sorted([positive_axis(axis, len(shape) + len(axes)) for axis in axes]):
        shape.insert(axis, 1)
    return reshape(x, shape)


def squeeze(x: Operand, axes: Sequence[int] | None = None) -> SSAValue:
    shape = shape_of(x)
    if axes is None:
        return reshape(x, [dim for dim in shape if dim != 1])
    dropped = {positive_axis(axis, len(shape)) for axis in axes}
    return reshape(x, [dim for axis, dim in enumerate(shape) if axis not in dropped])


def along(vector: Operand, axis: int, rank: int) -> SSAValue:
    """A vector or scalar, shaped to broadcast along `axis` of a tensor of `rank`."""
    if not shape_of(vector):
        return as_value(vector)
    shape = [product(shape_of(vector))] + [1] * (rank - 1 - positive_axis(axis, rank))
    return constant(np.reshape(vector, shape)) if isinstance(vector, np.ndarray) else reshape(vector, shape)  # pyright: ignore


def broadcast_to(x: Operand, shape: Sequence[Dim]) -> SSAValue:
    return as_value(x) if as_shape(shape) == shape_of(x) else BroadcastOp(x, shape=shape).result


def concat(parts: Sequence[Operand], axis: int) -> SSAValue:
    require(parts, "needs at least one input")
    if len(parts) == 1:
        return as_value(parts[0])
    return ConcatOp(*parts, axis=positive_axis(axis, len(shape_of(parts[0])))).result


def narrow(x: Operand, axis: int, start: Dim, size: Dim, step: int = 1) -> SSAValue:
    """`size` elements of `axis`, from `start` on."""
    shape = shape_of(x)
    axis, rank = positive_axis(axis, len(shape)), len(shape)
    if (start, size, step) == (0, shape[axis], 1):
        return as_value(x)
    starts, steps = replace_dim((0,) * rank, axis, start), replace_dim((1,) * rank, axis, step)
    return SliceOp(x, starts=starts, shape=replace_dim(shape, axis, size), steps=steps if step != 1 else ()).result


def slice_axis(x: Operand, axis: int, start: Dim | None, stop: Dim | None, step: int = 1) -> SSAValue:
    """x[start:stop:step] on `axis`, as Python slices. A bound that is an expression is taken to be inside."""
    size = shape_of(x)[positive_axis(axis, len(shape_of(x)))]
    require(step != 0, "a slice's step must not be zero")
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def bound(given: Dim | None, default: Dim) -> Dim:
        if given is None:
            return default
        if isinstance(given, Expr):
            return given + size if at_least(-1, given) else given
        if abs(given) >= 2**31 - 1:  # how formats spell "to the end"
            return high if given > 0 else low
        # A negative bound on a dynamic axis is common, and is taken to be inside as well.
        if given < 0:
            return size + given if isinstance(size, Expr) else maximum(size + given, low)
        return minimum(given, high)

    first, last = (bound(start, low), bound(stop, high)) if step > 0 else (bound(start, high), bound(stop, low))
    count = ceil_div(last - first, step) if step > 0 else ceil_div(first - last, -step)
    return narrow(x, axis, first, count if isinstance(count, Expr) else max(count, 0), step)


def split(x: Operand, axis: int, sizes: Sequence[Dim]) -> list[SSAValue]:
    x, starts = as_value(x), accumulate(sizes, initial=0)
    return [narrow(x, axis, start, size) for start, size in zip(starts, sizes, strict=False)]


def reduce(x: Operand, kind: str, axes: Sequence[int] | None = None, keepdims: bool = False) -> SSAValue:
    rank = len(shape_of(x))
    axes = range(rank) if axes is None else sorted(positive_axis(axis, rank) for axis in axes)
    return ReduceOp(x, kind=kind, axes=axes, keepdims=keepdims).result if axes else as_value(x)
