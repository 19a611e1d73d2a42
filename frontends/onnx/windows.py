"""Convolutions, pools and resizing."""

import math
from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.dims import Dim
from ...dialects.nn import build
from ..lowering import norms, quantized
from ..lowering.arithmetic import mul, power
from ..lowering.importer import Results
from ..lowering.sizes import dims_of, numbers_of
from ..lowering.unsupported import choose, static, support
from ..lowering.windows import (
    ceil_overhang,
    halves,
    same_padding,
    scaled_size,
    telling_scales,
    window_axes,
    without_defaults,
)
from .node import Converter, Node

_AUTO_PADS = {"NOTSET": None, "": None, "VALID": None, "SAME_UPPER": False, "SAME_LOWER": True}
"""Whether an odd element of automatic padding goes first."""


def _window(node: Node, x: SSAValue, kernel: Sequence[Dim]) -> dict[str, Any]:
    strides, dilations, padding = (node.get(name, ()) for name in ("strides", "dilations", "pads"))
    if (lower := choose(_AUTO_PADS, node.get("auto_pad", "NOTSET"), "auto_pad")) is not None:
        padding = same_padding(build.shape_of(x)[2:], window_axes(kernel, strides, dilations), lower)
    return without_defaults(strides, dilations, padding)


def conv_window(node: Node, x: SSAValue, weight: SSAValue) -> dict[str, Any]:
    node.ignore("kernel_shape")
    return _window(node, x, build.shape_of(weight)[2:]) | {"groups": node.get("group", 1)}


def conv(node: Node, x: SSAValue, weight: SSAValue, bias: SSAValue | None) -> SSAValue:
    return quantized.conv(x, weight, bias, **conv_window(node, x, weight))


def _conv_transpose(node: Node) -> Results:
    window, spatial = conv_window(node, node[0], node[1]), build.shape_of(node[0])[2:]
    axes = window_axes(build.shape_of(node[1])[2:], window["strides"], window["dilations"])
    extras, wanted = node.get("output_padding", [0] * len(axes)), node.get("output_shape", [])[-len(axes) :]
    lower = _AUTO_PADS[node.get("auto_pad", "NOTSET")]
    if wanted or lower is not None:
        wanted = wanted or [size * axis.stride for size, axis in zip(spatial, axes, strict=True)]
        totals = [
            static((size - 1) * axis.stride + axis.span + extra - goal, "input size")
            for size, axis, extra, goal in zip(spatial, axes, extras, wanted, strict=True)
        ]
        window["padding"] = halves([max(total, 0) for total in totals], lower is not False)
        extras = [extra + max(-total, 0) for extra, total in zip(extras, totals, strict=True)]
    extras = extras if any(extras) else ()
    return quantized.conv(node[0], node[1], node.optional(2), True, output_padding=extras, **window)


def _pool_window(node: Node, x: SSAValue) -> dict[str, Any]:
    window = _window(node, x, kernel := node.required("kernel_shape"))
    if node.get("ceil_mode") and node.get("auto_pad", "NOTSET") == "NOTSET":
        window["overhang"] = ceil_overhang(build.shape_of(x)[2:], window_axes(kernel, **window))
    return window | {"kernel": kernel}


def average_pool(node: Node, x: SSAValue) -> SSAValue:
    return nn.AvgPoolOp(x, count_padding=node.get("count_include_pad"), **_pool_window(node, x)).result


def _max_pool(node: Node) -> Results:
    node.ignore("storage_order")
    return nn.MaxPoolOp(node[0], **_pool_window(node, node[0]))


def _lp_pool(node: Node) -> Results:
    order, window = node.get("p", 2), _pool_window(node, node[0])
    padding = list(window["padding"] or [0] * 2 * len(window["kernel"]))
    # As padding, the overhang counts, so that each mean is of the whole kernel.
    for axis, width in enumerate(window.pop("overhang", ()), len(window["kernel"])):
        padding[axis] += width
    means = nn.AvgPoolOp(power(nn.AbsOp(node[0]), order), count_padding=True, **window | {"padding": padding})
    return power(mul(means, math.prod(window["kernel"])), 1 / order)


def global_pool(x: SSAValue, kind: str) -> SSAValue:
    return nn.AdaptivePoolOp(x, kind=kind, size=[1] * (len(build.shape_of(x)) - 2)).result


def _resized(node: Node) -> tuple[list[Dim], Sequence[float]]:
    """The result's shape, and the scales."""
    shape, scales = list(build.shape_of(node[0])), [1.0] * node.rank
    axes, policy = node.get("axes", range(node.rank)), node.get("keep_aspect_ratio_policy", "stretch")
    if node.optional(3) is None or build.shape_of(node[3]) == (0,):
        for axis, scale in zip(axes, node.numbers("scales", 2 if node.opset >= 11 else 1), strict=True):
            shape[axis], scales[axis] = scaled_size(shape[axis], scale), scale
    elif policy == "stretch":
        for axis, size in zip(axes, dims_of(node[3], "size"), strict=True):
            shape[axis] = size
        return shape, ()
    else:
        pick = choose({"not_larger": min, "not_smaller": max}, policy, "aspect ratio policy")
        sizes = {axis: static(shape[axis], "input size") for axis in axes}
        scale = pick(goal / size for goal, size in zip(numbers_of(node[3], "size"), sizes.values(), strict=True))
        for axis, size in sizes.items():
            shape[axis], scales[axis] = int(size * scale + 0.5), scale
    return shape, telling_scales(build.shape_of(node[0]), shape, scales)


def _resize(node: Node) -> Results:
    node.ignore("extrapolation_value")
    is_old, mode = node.opset < 11, node.get("mode", "nearest")
    coordinates = node.get("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel")
    support(coordinates != "tf_crop_and_resize", "it crops")
    options = {
        "nearest": {"nearest": node.get("nearest_mode", "floor" if is_old else "round_prefer_floor")},
        "linear": {},
        "cubic": {"cubic_alpha": node.get("cubic_coeff_a"), "exclude_outside": node.get("exclude_outside")},
    }
    shape, scales = _resized(node)
    scales = () if coordinates == "align_corners" else scales
    return nn.ResizeOp(
        node[0], shape=shape, scales=scales, mode=mode, coordinates=coordinates, **choose(options, mode, "mode")
    )


OPS: dict[str, Converter] = {
    "Conv": lambda node: conv(node, node[0], node[1], node.optional(2)),
    "ConvTranspose": _conv_transpose,
    "AveragePool": lambda node: average_pool(node, node[0]),
    "MaxPool": _max_pool,
    "LpPool": _lp_pool,
    "GlobalAveragePool": lambda node: global_pool(node[0], "avg"),
    "GlobalMaxPool": lambda node: global_pool(node[0], "max"),
    "GlobalLpPool": lambda node: norms.lp_norm(node[0], node.get("p", 2), range(2, node.rank), True),
    "Resize": _resize,
    "Upsample": _resize,
}
