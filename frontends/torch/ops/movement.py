"""Views, and other ops that rearrange elements."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from xdsl.ir import SSAValue

from ....dialects import nn
from ....dialects.dims import Dim, Expr, product
from ....dialects.nn import build
from ....dialects.nn.build import shape_of
from ....dialects.tensors import Tensor, replace_dim
from ...lowering import movement
from ...lowering.arithmetic import add, dtype_of, mul
from ...lowering.unsupported import choose, static, support
from .operands import Converters, axes_of, each, typed


def embed(part: nn.SliceOp, value: SSAValue) -> SSAValue:
    """The input of the slice `part`, with `value` in the place of what it reads."""
    full = shape_of(part.input)
    axes = part.changed_axes
    support(len(axes) < 2, "it writes to a slice of several axes")
    for axis in axes:
        start, size, step = part.starts[axis], part.shape[axis], part.all_steps[axis]
        if step != 1:
            places = add(mul(nn.IotaOp(shape=[size, 1]), step), start)
            updated = nn.ScatterNdOp(build.move_axis(part.input, axis, 0), places, build.move_axis(value, axis, 0))
            return build.move_axis(updated, 0, axis)
        before, _, after = build.split(part.input, axis, [start, size, full[axis] - start - size])
        return build.concat([piece for piece in (before, value, after) if shape_of(piece)[axis] != 0], axis)
    return value


def _reshape(out: Tensor, x: SSAValue, *_: Any) -> SSAValue:
    support(dtype_of(x) == out.dtype, "it reads the bits of one element type as another")
    return build.reshape(x, out.shape)


def _swap(out: Tensor, x: SSAValue, first: int = -2, second: int = -1) -> SSAValue:
    if len(axes := list(range(len(out.shape)))) < 2:
        return x
    axes[first], axes[second] = axes[second], axes[first]
    return build.transpose(x, axes)


def _move(out: Tensor, x: SSAValue, source: int | list[int], destination: int | list[int]) -> SSAValue:
    moved = dict(zip(axes_of(x, destination), axes_of(x, source), strict=True))
    rest = (axis for axis in range(out.rank) if axis not in moved.values())
    return build.transpose(x, [moved[axis] if axis in moved else next(rest) for axis in range(out.rank)])


def _slice(
    out: Tensor, x: SSAValue, dim: int = 0, start: Dim | None = None, end: Dim | None = None, step: int = 1
) -> SSAValue:
    """torch has already worked out the size."""
    size, whole = out.shape[dim], shape_of(x)[dim]
    if step == 1 and (end is None or (isinstance(end, int) and end >= 2**31)):
        return build.narrow(x, dim, whole - size, size)
    part = build.slice_axis(x, dim, start, end, step).owner
    return build.narrow(x, dim, part.starts[dim] if isinstance(part, nn.SliceOp) and part.input is x else 0, size, step)


def _slice_scatter(
    out: Tensor,
    x: SSAValue,
    value: SSAValue,
    dim: int = 0,
    start: Dim | None = None,
    end: Dim | None = None,
    step: int = 1,
) -> SSAValue:
    part = _slice(Tensor(shape_of(value), out.dtype), x, dim, start, end, step)
    value = build.cast(value, out.dtype)
    return embed(part.owner, value) if part is not x and isinstance(part.owner, nn.SliceOp) else value


def _select_scatter(out: Tensor, x: SSAValue, value: SSAValue, dim: int, index: Dim) -> SSAValue:
    return _slice_scatter(out, x, build.unsqueeze(value, [dim]), dim, index, index + 1 if index != -1 else None)


def _split(out: Tensor, x: SSAValue, sizes: Dim | list[Dim], dim: int = 0) -> list[SSAValue]:
    if not isinstance(sizes, list):
        whole = shape_of(x)[dim]
        count = static(-(-whole // sizes), "number of parts")
        sizes = [sizes] * (count - 1) + [whole - sizes * (count - 1)]
    return build.split(x, dim, sizes)


def _chunk(out: Tensor, x: SSAValue, chunks: int, dim: int = 0) -> list[SSAValue]:
    size, whole = out.shape[dim], shape_of(x)[dim]
    return _split(
        out, x, [size] * (chunks - 1) + [whole - size * (chunks - 1)] if isinstance(whole, Expr) else size, dim
    )


def _concat(out: Tensor, parts: Sequence[SSAValue], dim: int = 0) -> SSAValue:
    """torch skips an empty vector, whatever the rank of the others."""
    return build.concat([build.cast(part, out.dtype) for part in parts if shape_of(part) != (0,)] or parts, dim)


def _pad(
    out: Tensor, x: SSAValue, widths: Sequence[Dim], mode: str = "constant", value: float | None = None
) -> SSAValue:
    """torch gives a pair of widths for each axis, from the last one backward."""
    before, after = ([*[0] * (out.rank - len(widths) // 2), *reversed(widths[side::2])] for side in (0, 1))
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    return movement.pad(x, [*before, *after], typed(out.dtype, value or 0), choose(modes, mode, "mode"))


def _roll(out: Tensor, x: SSAValue, shifts: Sequence[Dim], dims: Sequence[int] = ()) -> SSAValue:
    x = x if dims else movement.flatten(x, 0)
    for shift, axis in zip(shifts, dims or [0], strict=True):
        x = movement.roll(x, shift, axis)
    return build.reshape(x, out.shape)


def _repeat_interleave(
    out: Tensor, x: SSAValue, count: Dim, dim: int | None = None, output_size: Any = None
) -> SSAValue:
    support(not isinstance(count, SSAValue), "its counts are a tensor")
    return movement.repeat(movement.flatten(x, 0) if dim is None else x, count, dim or 0)


def _shuffle(rearrange: Callable[[SSAValue, int, bool], SSAValue]) -> Callable[..., SSAValue]:
    def convert(out: Tensor, x: SSAValue, block: int) -> SSAValue:
        images = build.reshape(x, [product(shape_of(x)[:-3]), *shape_of(x)[-3:]])
        return build.reshape(rearrange(images, block, False), out.shape)

    return convert


def _channel_shuffle(out: Tensor, x: SSAValue, groups: int) -> SSAValue:
    grouped = build.reshape(x, replace_dim(out.shape, 1, groups, out.shape[1] // groups))
    return build.reshape(build.move_axis(grouped, 1, 2), out.shape)


def _unfold(out: Tensor, x: SSAValue, dim: int, size: int, step: int) -> SSAValue:
    axis = build.positive_axis(dim, len(shape_of(x)))
    places = add(mul(nn.IotaOp(shape=[out.shape[axis], 1]), step), nn.IotaOp(shape=[size]))
    return build.move_axis(nn.TakeOp(x, places, axis=axis), axis + 1, -1)


def _meshgrid(out: Tensor, vectors: Sequence[SSAValue], indexing: str = "ij") -> list[SSAValue]:
    axes = [1, 0, *range(2, out.rank)] if indexing == "xy" and out.rank > 1 else range(out.rank)
    return [
        build.broadcast_to(build.along(x, axis, out.rank), out.shape) for x, axis in zip(vectors, axes, strict=True)
    ]


_SOMETIMES_VIEWS: Converters = {
    **each("reshape reshape_as flatten ravel", _reshape),
    **each("contiguous to type_as", lambda out, x, *_, **options: x),
}
_VIEWS: Converters = {
    **_SOMETIMES_VIEWS,
    **each("view view_as _unsafe_view unflatten squeeze unsqueeze", _reshape),
    **each("alias detach requires_grad", lambda out, x, *_: x),
    **each("expand expand_as broadcast_to", lambda out, x, *_: build.broadcast_to(x, out.shape)),
    **each("transpose swapaxes swapdims t mT", _swap),
    **each("movedim moveaxis", _move),
    "permute": lambda out, x, dims: build.transpose(x, dims),
    "numpy_T": lambda out, x: build.transpose(x, range(out.rank)[::-1]),
    "slice": _slice,
    "narrow": lambda out, x, dim, start, length: _slice(out, x, dim, start, start + length or None),
    "select": lambda out, x, dim, index: movement.select(x, dim, index),
    **each("split split_with_sizes unsafe_split unsafe_split_with_sizes", _split),
    **each("chunk unsafe_chunk", _chunk),
    "unbind": lambda out, x, dim=0: [
        movement.select(x, dim, index) for index in range(static(shape_of(x)[dim], "axis"))
    ],
    "unfold": _unfold,
}
VIEWS, MAY_COPY = ({f"aten.{name}" for name in table} for table in (_VIEWS, _SOMETIMES_VIEWS))
"""The ops whose results share memory with their first operand, and those among them that do so only if they can."""
_OTHER_VIEWS = """
    as_strided diagonal linalg_diagonal tensor_split hsplit vsplit dsplit real imag view_as_real view_as_complex
    adjoint mH matrix_H atleast_1d atleast_2d atleast_3d conj positive
"""
UNSUPPORTED_VIEWS = {f"aten.{name}" for name in _OTHER_VIEWS.split()}
"""A write through one of these must not be lost."""

OPS: Converters = {
    **_VIEWS,
    **each("clone _to_copy lift_fresh_copy lift_fresh", lambda out, x: x),
    **each("cat concat concatenate", _concat),
    "stack": lambda out, parts, dim=0: movement.stack([build.cast(part, out.dtype) for part in parts], dim),
    "broadcast_tensors": lambda out, parts: [build.broadcast_to(part, out.shape) for part in parts],
    "meshgrid": _meshgrid,
    "slice_scatter": _slice_scatter,
    "select_scatter": _select_scatter,
    "pad": _pad,
    "constant_pad_nd": lambda out, x, widths, value=0: _pad(out, x, widths, "constant", value),
    **each("reflection_pad1d reflection_pad2d reflection_pad3d", partial(_pad, mode="reflect")),
    **each("replication_pad1d replication_pad2d replication_pad3d", partial(_pad, mode="replicate")),
    **each("repeat tile", lambda out, x, counts: movement.tile(x, counts)),
    "repeat_interleave": _repeat_interleave,
    "flip": lambda out, x, dims: movement.flip(x, dims),
    "roll": _roll,
    "pixel_shuffle": _shuffle(movement.depth_to_space),
    "pixel_unshuffle": _shuffle(movement.space_to_depth),
    "channel_shuffle": _channel_shuffle,
    "tril": lambda out, x, diagonal=0: movement.triangle(x, False, diagonal),
    "triu": lambda out, x, diagonal=0: movement.triangle(x, True, diagonal),
}
