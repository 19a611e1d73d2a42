"""Convolutions, pools and resizing."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from xdsl.ir import SSAValue

from ....dialects import nn
from ....dialects.dims import Dim
from ....dialects.nn import build
from ...lowering import quantized
from ...lowering.importer import Results
from ...lowering.unsupported import choose, static, support
from ...lowering.windows import ceil_overhang, same_padding, scaled_size, telling_scales, window_axes, without_defaults
from ..call import Call, converts, register
from .movement import channels_first, in_layout

_MODES = {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}


def _window(call: Call, x: SSAValue, kernel: Sequence[Dim]) -> dict[str, Any]:
    strides, dilations, widths = (call.get(name, []) for name in ("strides", "dilations", "paddings"))
    padding = widths * 2 if len(widths) == len(kernel) else widths[::2] + widths[1::2]
    if call.get("padding_algorithm") == "SAME":
        padding, dilations = same_padding(build.shape_of(x)[2:], window_axes(kernel, strides)), ()
    return without_defaults(strides, dilations, () if call.get("padding_algorithm") == "VALID" else padding)


@converts("conv2d conv3d depthwise_conv2d", "conv2d conv3d depthwise_conv2d(Input, Filter, Bias) -> Output")
def _conv(call: Call) -> Results:
    support(not call.get("fuse_activation") and not call.get("fuse_residual_connection"), "it has fused ops")
    window = _window(call, x := channels_first(call), build.shape_of(call[1])[2:])
    return in_layout(call, quantized.conv(x, call[1], call.optional(2), groups=call.get("groups", 1), **window))


_TRANSPOSED = "conv2d_transpose conv3d_transpose depthwise_conv2d_transpose"


@converts(_TRANSPOSED, f"{_TRANSPOSED}(Input, Filter, output_size, Bias) -> Output")
def _conv_transpose(call: Call) -> Results:
    window = _window(call, x := channels_first(call), build.shape_of(call[1])[2:])
    convolve = partial(quantized.conv, x, call[1], call.optional(3), True, groups=call.get("groups", 1), **window)
    extras = call.get("output_padding", ())
    if wanted := call.dims(2, "output size") or call.get("output_size"):
        least = build.shape_of(convolve())[2:]
        extras = [static(goal - size, "output padding") for goal, size in zip(wanted, least, strict=True)]
    return in_layout(call, convolve(output_padding=extras if any(extras) else ()))


def _pool(call: Call, kind: str, kernel: Sequence[Dim]) -> Results:
    x = channels_first(call)
    if call.get("global_pooling") or call.get("adaptive"):
        size = [1] * (call.rank - 2) if call.get("global_pooling") else kernel
        return in_layout(call, nn.AdaptivePoolOp(x, kind=kind, size=size))
    window = _window(call, x, kernel := [static(size, "kernel") for size in kernel])
    spatial, axes = build.shape_of(x)[2:], window_axes(kernel, **window)
    # Paddle's division truncates, so an input a little smaller than the kernel still gives one window.
    lacking = [axis.span - axis.before - axis.after - size for size, axis in zip(spatial, axes, strict=True)]
    lacking = [max(gap, 0) if isinstance(gap, int) else 0 for gap in lacking]
    if call.get("ceil_mode"):
        window["overhang"] = ceil_overhang(spatial, axes, start_inside=False)
    elif any(lacking):
        window["overhang"] = lacking
    op = choose(
        {"max": nn.MaxPoolOp, "avg": partial(nn.AvgPoolOp, count_padding=not call.get("exclusive", True))}, kind, "kind"
    )
    return in_layout(call, op(x, kernel=kernel, **window))


@converts("pool2d pool3d", "pool2d pool3d(X, ksize)")
def _plain_pool(call: Call) -> Results:
    return _pool(call, call.get("pooling_type"), call.dims(1, "kernel") or call.get("kernel_size"))


register(
    "max_pool2d_with_index", "max_pool2d_with_index", lambda call: _pool(call, "max", call.get("kernel_size|ksize"))
)


def _resize(follows_scales: bool, call: Call) -> Results:
    """The first version of these ops uses a scale only to find the size."""
    shape = build.shape_of(x := channels_first(call))
    rank, mode = len(shape) - 2, choose(_MODES, call.get("interp_method"), "method")
    sizes, scales = call.dims(2, "size") or call.dims(1, "size"), call.elements(3, "scale") or call.get("scale") or []
    scales = [static(scale, "scale") for scale in (scales if isinstance(scales, list) else [scales])]
    scales = [] if sizes or min(scales, default=0) <= 0 else scales * (rank // len(scales))
    sizes = (
        sizes
        or list(map(scaled_size, shape[2:], scales, strict=False))
        or [call.get(f"out_{axis}") for axis in "dhw"[-rank:]]
    )
    resized = [*shape[:2], *sizes]
    is_centred = mode == "cubic" or (mode == "linear" and call.get("align_mode", 1) == 0)
    if call.get("align_corners"):
        options = {"coordinates": "align_corners", "nearest": "round_prefer_ceil" if mode == "nearest" else None}
    else:
        told = telling_scales(shape, resized, [1, 1, *scales]) if scales and follows_scales else ()
        options = {"coordinates": "pytorch_half_pixel" if is_centred else "asymmetric", "scales": told}
    return in_layout(call, nn.ResizeOp(x, shape=resized, mode=mode, **options))


for method in _MODES:
    arguments = "(X, OutSize, SizeTensor, Scale)"
    register("", f"{method}_interp{arguments}", partial(_resize, False))
    register(f"{method}_interp", f"{method}_interp_v2{arguments}", partial(_resize, True))
