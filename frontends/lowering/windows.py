"""Other formats' conventions for convolutions and pools."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ...dialects.base import Operand
from ...dialects.dims import Dim, Expr, Shape, ceil_div, maximum, minimum
from ...dialects.nn import WindowAxis, build
from ...dialects.tensors import require


def window_axes(
    kernel: Sequence[Dim], strides: Sequence[int] = (), dilations: Sequence[int] = (), padding: Sequence[Dim] = ()
) -> list[WindowAxis]:
    """`padding` holds the widths before each axis, then those after each."""
    ones, padding = [1] * len(kernel), padding or [0] * 2 * len(kernel)
    columns = kernel, strides or ones, dilations or ones, padding[: len(kernel)], padding[len(kernel) :]
    require(all(len(column) == len(kernel) for column in columns), f"its attributes do not fit {len(kernel)} axes")
    return [WindowAxis._make(row) for row in zip(*columns, strict=True)]


def halves(totals: Sequence[Dim], lower: bool = False) -> Shape:
    """Each total split into a width before and one after. An odd element goes after, or before if `lower`."""
    small, large = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return (*large, *small) if lower else (*small, *large)


def same_padding(spatial: Sequence[Dim], window: Sequence[WindowAxis], lower: bool = False) -> Shape:
    """The padding with which each output size is ceil(size / stride)."""

    def total(size: Dim, axis: WindowAxis) -> Dim:
        needed = (ceil_div(size, axis.stride) - 1) * axis.stride + axis.span - size
        return needed if axis.span >= axis.stride else maximum(needed, 0)

    return halves([total(size, axis) for size, axis in zip(spatial, window, strict=True)], lower)


def ceil_overhang(spatial: Sequence[Dim], window: Sequence[WindowAxis], start_inside: bool = True) -> Shape:
    """A pool's `overhang` for a ceil mode. With `start_inside`, no window starts in the padding after an axis."""

    def overhang(size: Dim, axis: WindowAxis) -> Dim:
        room = size + axis.before + axis.after - axis.span
        steps = ceil_div(room, axis.stride)
        if start_inside and axis.span - axis.after < axis.stride:
            steps = minimum(steps, (size + axis.before - 1) // axis.stride)
            return maximum(steps * axis.stride - room, 0)
        # Any room short of one more stride gives the same windows, and this much keeps sizes simple.
        return axis.stride - 1 if isinstance(room, Expr) else steps * axis.stride - room

    widths = tuple(overhang(size, axis) for size, axis in zip(spatial, window, strict=True))
    return widths if any(width != 0 for width in widths) else ()


def transposed_conv_weight(weight: Operand, groups: int = 1) -> SSAValue:
    """[inputs, outputs / groups, kernel...] as `nn.conv_transpose` takes it."""
    inputs, outputs, *kernel = build.shape_of(weight)
    grouped, swapped = (groups, inputs // groups, outputs, *kernel), (groups * outputs, inputs // groups, *kernel)
    return build.reshape(build.move_axis(build.reshape(weight, grouped), 1, 2), swapped)


def scaled_size(size: Dim, scale: float) -> Dim:
    """floor(size * scale), with a float32 product as runtimes have it."""
    if not isinstance(size, Expr):
        return int(np.float32(size) * np.float32(scale))
    ratio = Fraction(scale).limit_denominator(4096)
    return size * ratio.numerator // ratio.denominator


def telling_scales(shape: Sequence[Dim], resized: Sequence[Dim], scales: Sequence[float]) -> Sequence[float]:
    """The `scales` of a resize, or none where they are just the ratios of the sizes."""
    ratios = map(Fraction, scales)
    same = all(
        old * ratio.numerator == new * ratio.denominator for old, new, ratio in zip(shape, resized, ratios, strict=True)
    )
    return () if same else scales


def without_defaults(strides: Sequence[int], dilations: Sequence[int], padding: Sequence[Dim]) -> dict[str, Any]:
    """The parameters of a window, empty where they say nothing."""
    window = {"strides": (strides, 1), "dilations": (dilations, 1), "padding": (padding, 0)}
    return {name: values if any(value != plain for value in values) else () for name, (values, plain) in window.items()}
