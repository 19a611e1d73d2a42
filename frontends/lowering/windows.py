"""Other formats' conventions for convolutions and pools."""

from collections.abc import Sequence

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
