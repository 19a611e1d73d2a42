"""Convolutions, pools and resizing."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...dialects import nn
from ...dialects.tensors import Array, info
from .elementwise import divide
from .interpreter import define
from .products import matmul
from .reductions import extremes, widened


def channels_first(op: nn.SpatialOp, x: Array) -> Array:
    return np.moveaxis(x, -1, 1) if op.channels_last else x


def in_layout(op: nn.SpatialOp, x: Array) -> Array:
    return np.moveaxis(x, 1, -1) if op.channels_last else x


def padded(x: Array, widths: list[tuple[Any, Any]], value: Any = 0) -> Array:
    return np.pad(x, [(0, 0), (0, 0), *widths], constant_values=x.dtype.type(value))


def patches(x: Array, window: list[nn.WindowAxis]) -> Array:
    """A view of a padded input as [batch, channels, positions..., kernel...]."""
    view = sliding_window_view(x, [axis.span for axis in window], tuple(range(2, x.ndim)))  # pyright: ignore
    steps = [axis.stride for axis in window] + [axis.dilation for axis in window]
    return view[(..., *(slice(None, None, step) for step in steps))]


def _correlate(x: Array, weight: Array, window: list[nn.WindowAxis], groups: int) -> Array:
    rank = len(window)
    view = patches(x, window)
    positions = view.shape[2 : 2 + rank]
    columns = np.moveaxis(view, range(2 + rank, view.ndim), range(2, 2 + rank))
    filters = weight.reshape(groups, len(weight) // groups, -1)
    columns = columns.reshape(len(x), groups, filters.shape[2], int(np.prod(positions)))
    return matmul(filters, columns).reshape(len(x), len(weight), *positions)


def convolve(op: nn.ConvLikeOp, x: Array, weight: Array, bias: Array | None) -> Array:
    """`x` is channels first."""
    window = op.window(weight.shape[2:])
    if isinstance(op, nn.TransposedOp):
        x, weight = _spread(op, x, window), np.flip(weight, tuple(range(2, weight.ndim)))
        window = [axis._replace(stride=1) for axis in window]
    else:
        x = padded(x, [(axis.before, axis.after) for axis in window])
    result = _correlate(x, weight, window, op.groups)
    if bias is not None:
        result += bias.astype(result.dtype).reshape(-1, *[1] * len(window))
    return in_layout(op, result)


def _spread(op: nn.TransposedOp, x: Array, window: list[nn.WindowAxis]) -> Array:
    """The input with zeros between and around its elements, on which a transposed conv is a plain one."""
    outputs = op.split(info(op.result).shape)[2]
    for index, (axis, size) in enumerate(zip(window, outputs, strict=True), 2):
        places = np.arange(x.shape[index]) * axis.stride + axis.span - 1 - axis.before
        kept = np.flatnonzero((places >= 0) & (places < size + axis.span - 1))
        spread = np.zeros((*x.shape[:index], size + axis.span - 1, *x.shape[index + 1 :]), x.dtype)  # pyright: ignore
        spread[(slice(None),) * index + (places[kept],)] = x.take(kept, index)
        x = spread
    return x


@define(nn.ConvOp, nn.ConvTransposeOp)
def _conv(op: nn.ConvLikeOp, x: Array, weight: Array, bias: Array | None = None) -> Array:
    return convolve(op, channels_first(op, x), weight, bias)


def pool(op: nn.PoolOp, x: Array, combine: Callable[..., Array], border: Any, beyond: Any) -> Array:
    window = op.window(op.kernel)
    x = padded(x, [(axis.before, axis.after) for axis in window], border)
    x = padded(x, [(0, width) for width in op.overhang or [0] * len(window)], beyond)
    return in_layout(op, combine(patches(x, window), tuple(range(-len(window), 0))))


def window_sums(op: nn.PoolOp, x: Array) -> Array:
    return pool(op, channels_first(op, widened(x)), np.sum, 0, 0)


def window_counts(op: nn.PoolOp, count_padding: bool) -> Array:
    """How many elements each window averages; broadcasts against the result."""
    ones = np.ones((1, 1, *op.split(info(op.input).sizes)[2]), np.int32)  # pyright: ignore
    return pool(op, ones, np.sum, count_padding, 0)


@define(nn.MaxPoolOp)
def _max_pool(op: nn.MaxPoolOp, x: Array) -> Array:
    lowest = extremes(x.dtype)[0]
    return pool(op, channels_first(op, x), np.max, lowest, lowest)


@define(nn.AvgPoolOp)
def _avg_pool(op: nn.AvgPoolOp, x: Array) -> Array:
    sums = window_sums(op, x)
    return divide(sums, np.maximum(window_counts(op, op.count_padding), 1).astype(sums.dtype))


@define(nn.AdaptivePoolOp)
def _adaptive_pool(op: nn.AdaptivePoolOp, x: Array) -> Array:
    x, counts = channels_first(op, widened(x)), np.ones([1] * x.ndim, int)
    combine = np.sum if op.kind == "avg" else np.max
    for axis, outputs in enumerate(op.split(info(op.result).sizes)[2], 2):
        size = x.shape[axis]
        spans = [range(i * size // outputs, -(-(i + 1) * size // outputs)) for i in range(outputs)]  # pyright: ignore
        x = np.stack([combine(x.take(span, axis), axis) for span in spans], axis)
        counts = np.concatenate([counts * len(span) for span in spans], axis)
    return in_layout(op, divide(x, counts.astype(x.dtype)) if op.kind == "avg" else x)


def _source_coordinates(op: nn.ResizeOp, axis: int) -> Array:
    size, resized = info(op.input).sizes[axis], info(op.result).sizes[axis]
    index = np.arange(resized, dtype=np.float64)
    # Without a scale the division comes last, so that a coordinate that is whole comes out whole.
    above, below = (1.0, op.scales[axis]) if op.scales else (size, resized)
    length = size * below / above
    centres = (index + 0.5) * above / below
    match op.coordinates:
        case "asymmetric":
            return index * above / below
        case "align_corners":
            return index * (size - 1) / (length - 1) if length > 1 else index * 0
        case "tf_half_pixel_for_nn":
            return centres
        case "half_pixel_symmetric":
            return centres - 0.5 + size / 2 * (1 - resized / length)
        case "pytorch_half_pixel" if resized == 1:
            return index
    return centres - 0.5


_NEAREST: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "round_even": np.rint,
}


def resize_taps(op: nn.ResizeOp, axis: int) -> tuple[Array, Array] | None:
    """The inputs that each output along `axis` mixes, and their weights, as [taps, outputs]. None for a copy."""
    size, resized = info(op.input).sizes[axis], info(op.result).sizes[axis]
    if size == resized and (not op.scales or op.scales[axis] == 1):
        return None
    source = _source_coordinates(op, axis)
    if op.mode == "nearest":
        indices, weights = _NEAREST[op.nearest](source)[None], np.ones((1, resized))
    else:
        reach, a = 1 if op.mode == "linear" else 2, op.cubic_alpha
        indices = np.floor(source) + np.arange(1 - reach, 1 + reach)[:, None]
        d = np.abs(indices - source)
        cubic = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a)
        weights = 1 - d if op.mode == "linear" else cubic
        if op.exclude_outside:
            weights = weights * ((indices >= 0) & (indices < size))
            weights /= weights.sum(0)
    return np.clip(indices, 0, size - 1).astype(np.int64), weights


@define(nn.ResizeOp)
def _resize(op: nn.ResizeOp, x: Array) -> Array:
    for axis in range(x.ndim):
        if taps := resize_taps(op, axis):
            shape = (-1, *[1] * (x.ndim - 1 - axis))
            mixed = (x.take(index, axis) * weight.reshape(shape) for index, weight in zip(*taps, strict=True))
            x = x.take(taps[0][0], axis) if op.mode == "nearest" else np.sum(list(mixed), 0)
    return x
