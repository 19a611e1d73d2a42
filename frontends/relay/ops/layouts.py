"""Layouts such as NHWC, HWIO and NCHW8c, and the attributes that convolutions and pools share."""

import re
from collections.abc import Sequence

from ....dialects.base import Operand, as_value
from ....dialects.nn import build
from ....dialects.tensors import require
from ...lowering.unsupported import support
from ..converters import Ints, Value


def spatial_axes(rank: int) -> str:
    return "DHW"[-rank:]


def relayout(x: Operand, source: str, target: str) -> Value:
    """A capital letter is an axis, and `8c` is a further axis that holds blocks of 8 from C."""
    x = as_value(x)
    (old, _), (new, blocks) = _axes(source), _axes(target)
    whole = [axis for axis in old if axis.isupper()]
    support(set(whole) == {axis.upper() for axis in new}, f"it changes the layout from {source} to {target}")
    require(len(old) == len(build.shape_of(x)), f"layout {source} does not fit shape {list(build.shape_of(x))}")
    if old == whole and not blocks:
        return build.transpose(x, [old.index(axis) for axis in new])
    sizes = dict(zip(old, build.shape_of(x), strict=True))
    x = build.transpose(x, [old.index(part) for axis in whole for part in (axis, axis.lower()) if part in old])
    sizes = {axis: sizes[axis] * sizes.get(axis.lower(), 1) // blocks.get(axis.lower(), 1) for axis in whole} | blocks
    parts = [part for axis in whole for part in (axis, axis.lower()) if part in new]
    return build.transpose(build.reshape(x, [sizes[part] for part in parts]), [parts.index(axis) for axis in new])


def _axes(layout: str) -> tuple[list[str], dict[str, int]]:
    axes = re.findall("[A-Za-z]", layout)
    valid = re.fullmatch(r"(?:[A-Z]|[1-9]\d{0,8}[a-z])*", layout) and len(set(axes)) == len(axes)
    require(valid and all(axis.upper() in axes for axis in axes), f"'{layout}' is no layout")
    return axes, {axis: int(size) for size, axis in re.findall(r"(\d+)([a-z])", layout)}


class Layout:
    """The layouts of a spatial op's input and result, with the way to and from channels first."""

    def __init__(self, rank: int, layout: str = "", out_layout: str = "") -> None:
        self.plain = f"NC{spatial_axes(rank)}"
        self.input = layout or self.plain
        self.output = out_layout or self.input

    def enter(self, x: Operand) -> Value:
        return relayout(x, self.input, self.plain)

    def leave(self, x: Operand) -> Value:
        return relayout(x, self.plain, self.output)


def per_axis[T](values: Sequence[T], rank: int) -> tuple[T, ...]:
    """One value may stand for all axes."""
    return tuple(values) * rank if len(values) == 1 else tuple(values)


def window(rank: int, strides: Ints, padding: Ints, dilation: Ints) -> dict[str, tuple[int, ...]]:
    """The parameters of an `nn` window op. Those that change nothing are left out."""
    padding = per_axis(padding, rank)
    padding = padding * 2 if len(padding) == rank else padding
    return {
        "strides": per_axis(strides, rank) if set(strides) != {1} else (),
        "padding": padding if any(padding) else (),
        "dilations": per_axis(dilation, rank) if set(dilation) != {1} else (),
    }
