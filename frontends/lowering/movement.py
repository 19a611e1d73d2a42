"""Making, rearranging and picking elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.base import Operand, as_value
from ...dialects.dims import Dim, Expr, ceil_div, product
from ...dialects.nn import build
from ...dialects.tensors import as_shape, replace_dim, require
from .arithmetic import Term, add, alike, dtype_of, equal, mul, sub, where
from .sizes import tensor_of


def full(shape: Sequence[Dim], value: Any, dtype: DTypeLike) -> SSAValue:
    return build.broadcast_to(tensor_of(value, dtype), shape)


def arange(start: Any, stop: Any, step: Any, dtype: DTypeLike) -> SSAValue:
    """The bounds are numbers or dimensions."""
    require(step != 0, "a range's step must not be zero")
    if not any(isinstance(bound, Expr) for bound in (start, stop, step)):
        count = max(int(np.ceil((stop - start) / step)), 0)
    else:
        start, stop, step = as_shape([start, stop, step])
        count = ceil_div(start - stop, -step) if isinstance(step, int) and step < 0 else ceil_div(stop - start, step)
    return add(mul(nn.IotaOp(shape=[count], dtype=dtype), step), start)


def positions(shape: Sequence[Dim], axis: int, dtype: DTypeLike = np.int64) -> SSAValue:
    """Each element's index along `axis`, shaped to broadcast against `shape`."""
    return nn.IotaOp(shape=[shape[axis], *[1] * (len(shape) - 1 - axis % len(shape))], dtype=dtype).result


def flatten(x: SSAValue, first: int, last: int = -1) -> SSAValue:
    """Axes `first` to `last` as one."""
    shape = build.shape_of(x) or (1,)
    first, last = (build.positive_axis(axis, len(shape)) for axis in (first, last))
    return build.reshape(x, [*shape[:first], product(shape[first : last + 1]), *shape[last + 1 :]])


def as_matrix(x: SSAValue, axis: int) -> SSAValue:
    """The axes before `axis` as rows, and the rest as columns."""
    shape = build.shape_of(x)
    return build.reshape(x, [product(shape[:axis]), product(shape[axis:])])


def reshape_keeping_zeros(x: SSAValue, shape: Sequence[Dim]) -> SSAValue:
    """A reshape in which 0 stands for the input's size on that axis."""
    return build.reshape(x, [build.shape_of(x)[axis] if dim == 0 else dim for axis, dim in enumerate(shape)])


def stack(parts: Sequence[Operand], axis: int) -> SSAValue:
    return build.concat([build.unsqueeze(part, [axis]) for part in parts], axis)


def select(x: Operand, axis: int, index: Dim) -> SSAValue:
    """x[index] on `axis`, which goes."""
    index = index + build.shape_of(x)[axis] if isinstance(index, int) and index < 0 else index
    return build.squeeze(build.narrow(x, axis, index, 1), [axis])


def flip(x: Operand, axes: Sequence[int]) -> SSAValue:
    for axis in axes:
        x = build.slice_axis(x, axis, None, None, -1)
    return as_value(x)


def roll(x: SSAValue, shift: Dim, axis: int) -> SSAValue:
    size = build.shape_of(x)[axis]
    shift %= size
    return x if shift == 0 else build.concat(build.split(x, axis, [size - shift, shift])[::-1], axis)


def tile(x: SSAValue, repeats: Sequence[Dim]) -> SSAValue:
    """NumPy's tile."""
    rank = max(len(build.shape_of(x)), len(repeats))
    shape, repeats = ([1] * (rank - len(dims)) + list(dims) for dims in (build.shape_of(x), repeats))
    pairs = [
        (count, dim) if count != 1 and dim != 1 else (count * dim,) for count, dim in zip(repeats, shape, strict=True)
    ]
    spread = build.reshape(x, [size for pair, dim in zip(pairs, shape, strict=True) for size in (1, dim)[-len(pair) :]])
    return build.reshape(build.broadcast_to(spread, [size for pair in pairs for size in pair]), [*map(product, pairs)])


def repeat(x: SSAValue, count: Dim, axis: int) -> SSAValue:
    """Each element `count` times in a row along `axis`."""
    shape = build.shape_of(x)
    axis = build.positive_axis(axis, len(shape))
    spread = build.broadcast_to(build.unsqueeze(x, [axis + 1]), replace_dim(shape, axis, shape[axis], count))
    return flatten(spread, axis, axis + 1)


def pad(x: SSAValue, padding: Sequence[Dim], value: Term = 0, mode: str = "constant") -> SSAValue:
    """As `nn.pad`, but a negative width cuts elements off."""
    shape = build.shape_of(x)
    require(len(padding) == 2 * len(shape), "needs two widths for each axis")
    cuts = [-width if isinstance(width, int) and width < 0 else 0 for width in padding]
    widths = [width + cut for width, cut in zip(padding, cuts, strict=True)]

    def cropped(x: SSAValue) -> SSAValue:
        for axis, size in enumerate(build.shape_of(x)):
            x = build.narrow(x, axis, cuts[axis], size - cuts[axis] - cuts[len(shape) + axis])
        return x

    def bordered(x: SSAValue) -> SSAValue:
        if all(width == 0 for width in widths):
            return x
        return nn.PadOp(x, build.reshape(alike(x, value)[1], []), padding=widths, mode=mode).result

    # A cut may reach into a constant border, while other borders repeat only what is left.
    return cropped(bordered(x)) if mode == "constant" else bordered(cropped(x))


def depth_to_space(x: SSAValue, block: int, blocks_first: bool) -> SSAValue:
    """On NCHW. The channels are [block, block, rest] if `blocks_first` (DCR), else [rest, block, block] (CRD)."""
    batch, channels, height, width = build.shape_of(x)
    rest = channels // block**2
    parts, axes = ((block, block, rest), (3, 4, 1, 5, 2)) if blocks_first else ((rest, block, block), (1, 4, 2, 5, 3))
    moved = build.transpose(build.reshape(x, [batch, *parts, height, width]), [0, *axes])
    return build.reshape(moved, [batch, rest, height * block, width * block])


def space_to_depth(x: SSAValue, block: int, blocks_first: bool) -> SSAValue:
    """The inverse of `depth_to_space`."""
    batch, channels, height, width = build.shape_of(x)
    cells = build.reshape(x, [batch, channels, height // block, block, width // block, block])
    moved = build.transpose(cells, (0, 3, 5, 1, 2, 4) if blocks_first else (0, 1, 3, 5, 2, 4))
    return build.reshape(moved, [batch, channels * block**2, height // block, width // block])


def top_k(x: SSAValue, k: Dim, axis: int, largest: bool = True) -> tuple[SSAValue, SSAValue]:
    """The values, in order, and their int64 indices."""
    axis = build.positive_axis(axis, len(build.shape_of(x)))
    indices = build.narrow(nn.ArgsortOp(x, axis=axis, descending=largest), axis, 0, k)
    return nn.GatherOp(x, indices, axis=axis).result, indices


def one_hot(indices: SSAValue, depth: Dim, axis: int, on: Term, off: Term) -> SSAValue:
    """`axis` is the new axis's place in the result. One of `on` and `off` must be a tensor."""
    indices = build.unsqueeze(indices, [axis])
    shape = build.shape_of(indices)
    classes = positions(replace_dim(shape, axis % len(shape), depth), axis)
    return where(equal(build.cast(indices, np.int64), classes), on, off)


def triangle(x: SSAValue, upper: bool, diagonal: Term = 0) -> SSAValue:
    """The elements on one side of a diagonal of the last two axes and on it, with zeros elsewhere."""
    shape = build.shape_of(x)
    offsets = alike(sub(positions(shape, -1), positions(shape, -2)), diagonal)
    return where((nn.GreaterEqualOp if upper else nn.LessEqualOp)(*offsets), x, 0)


def cumsum(x: SSAValue, axis: int, exclusive: bool = False, reverse: bool = False) -> SSAValue:
    rank = len(build.shape_of(x))
    axis = build.positive_axis(axis, rank)
    x = flip(x, [axis] * reverse)
    if exclusive:
        x = pad(x, [*replace_dim((0,) * rank, axis, 1), *replace_dim((0,) * rank, axis, -1)])
    return flip(nn.CumsumOp(x, axis=axis), [axis] * reverse)


def scatter(x: SSAValue, indices: SSAValue, updates: SSAValue, axis: int, combine: str = "replace") -> SSAValue:
    """x with the updates at the elements that `nn.gather` would read."""
    shape = build.shape_of(indices)
    places = [build.broadcast_to(positions(shape, other, dtype_of(indices)), shape) for other in range(len(shape))]
    places[axis] = indices
    return nn.ScatterNdOp(x, stack(places, -1), updates, combine=combine).result
