"""Convolutions, pools and interpolation."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import SSAValue

from ....dialects import nn
from ....dialects.base import Operand
from ....dialects.dims import Dim
from ....dialects.nn import build
from ....dialects.nn.build import shape_of
from ....dialects.tensors import Tensor
from ...lowering import windows
from ...lowering.unsupported import support
from .operands import Converters, each

type Sizes = Sequence[int]


def _spread(values: Sequence[Any], rank: int) -> list[Any]:
    """One value stands for each spatial axis."""
    return list(values) * (rank if len(values) == 1 else 1)


def _options(strides: Sizes, padding: Sequence[Dim], dilations: Sizes) -> dict[str, Any]:
    """A window's parameters, without those that say nothing."""
    given = {"strides": (strides, 1), "padding": (padding, 0), "dilations": (dilations, 1)}
    return {name: values for name, (values, default) in given.items() if set(values) != {default}}


def _batched(rank: int, convert: Callable[..., Operand]) -> Callable[..., SSAValue]:
    """The converter for an op of `rank` spatial axes, whose input may lack the batch axis."""

    def wrapper(out: Tensor, x: SSAValue, *arguments: Any, **options: Any) -> SSAValue:
        axes = [0] * (out.rank == rank + 1)
        whole = Tensor((1,) * len(axes) + out.shape, out.dtype)
        return build.squeeze(convert(whole, build.unsqueeze(x, axes), *arguments, **options), axes)

    return wrapper


def _convolution(
    out: Tensor,
    x: SSAValue,
    weight: SSAValue,
    bias: SSAValue | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
    *backend_flags: bool,
) -> Operand:
    rank, kernel = out.rank - 2, shape_of(weight)[2:]
    strides, dilations = _spread(stride, rank), _spread(dilation, rank)
    if isinstance(padding, str):
        widths = windows.halves([axis.span - 1 for axis in windows.window_axes(kernel, strides, dilations)])
        widths = widths if padding == "same" else (0,) * 2 * rank
    else:
        widths = _spread(padding, rank) * 2
    options = {**_options(strides, widths, dilations), "groups": groups}
    if not transposed:
        return nn.ConvOp(x, weight, bias, **options)
    weight = windows.transposed_conv_weight(weight, groups)
    return nn.ConvTransposeOp(x, weight, bias, output_padding=_spread(output_padding, rank), **options)


def _conv(
    out: Tensor,
    x: SSAValue,
    weight: SSAValue,
    bias: SSAValue | None = None,
    stride: Sizes = (1,),
    padding: Sizes | str = (0,),
    dilation: Sizes = (1,),
    groups: int = 1,
) -> Operand:
    return _convolution(out, x, weight, bias, stride, padding, dilation, False, (), groups)


def _conv_transpose(
    out: Tensor,
    x: SSAValue,
    weight: SSAValue,
    bias: SSAValue | None = None,
    stride: Sizes = (1,),
    padding: Sizes = (0,),
    output_padding: Sizes = (0,),
    groups: int = 1,
    dilation: Sizes = (1,),
) -> Operand:
    return _convolution(out, x, weight, bias, stride, padding, dilation, True, output_padding, groups)


def _window(
    x: SSAValue, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> dict[str, Any]:
    spatial = shape_of(x)[2:]
    kernel, stride, padding, dilation = (
        _spread(v, len(spatial)) for v in (kernel, stride or kernel, padding, dilation)
    )
    padding = [*padding, *padding]
    overhang = (
        windows.ceil_overhang(spatial, windows.window_axes(kernel, stride, dilation, padding)) if ceil_mode else ()
    )
    return {"kernel": kernel, **_options(stride, padding, dilation), "overhang": overhang}


def _max_pool(
    out: Tensor,
    x: SSAValue,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> Operand:
    return nn.MaxPoolOp(x, **_window(x, kernel, stride, padding, dilation, ceil_mode))


def _avg_pool(
    out: Tensor,
    x: SSAValue,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Operand:
    support(divisor_override is None, "it overrides the divisor")
    # A window as large as a dynamic input is how global pooling is often written.
    if not any(padding) and tuple(_spread(kernel, out.rank - 2)) == shape_of(x)[2:]:
        return _adaptive("avg")(out, x)
    counts_padding = count_include_pad and any(padding)
    return nn.AvgPoolOp(x, count_padding=counts_padding, **_window(x, kernel, stride, padding, (1,), ceil_mode))


def _adaptive(kind: str) -> Callable[..., Operand]:
    return lambda out, x, *_: nn.AdaptivePoolOp(x, kind=kind, size=out.shape[2:])


def _resize(out: Tensor, x: SSAValue, given: Sequence[Any], **options: Any) -> Operand:
    """`given` is one list of scale factors, or one factor for each axis, or none."""
    factors = given[0] if given and isinstance(given[0], list) else given
    is_scaled = len(factors) == out.rank - 2 and None not in factors and options["coordinates"] != "align_corners"
    return nn.ResizeOp(x, shape=out.shape, scales=[1, 1, *factors] if is_scaled else (), **options)


def _nearest(coordinates: str) -> Callable[..., Operand]:
    return lambda out, x, size, *scales: _resize(out, x, scales, mode="nearest", coordinates=coordinates)


def _interpolating(mode: str) -> Callable[..., Operand]:
    def convert(out: Tensor, x: SSAValue, size: Any, align_corners: bool, *scales: Any) -> Operand:
        return _resize(out, x, scales, mode=mode, coordinates="align_corners" if align_corners else "half_pixel")

    return convert


_BY_RANK: dict[str, Callable[..., Operand]] = {
    "conv{}d": _conv,
    "conv_transpose{}d": _conv_transpose,
    "max_pool{}d": _max_pool,
    "max_pool{}d_with_indices": _max_pool,
    "avg_pool{}d": _avg_pool,
    "adaptive_avg_pool{}d": _adaptive("avg"),
    "_adaptive_avg_pool{}d": _adaptive("avg"),
    "adaptive_max_pool{}d": _adaptive("max"),
    "upsample_nearest{}d": _nearest("asymmetric"),
    "_upsample_nearest_exact{}d": _nearest("tf_half_pixel_for_nn"),
}

OPS: Converters = {
    **{name.format(rank): _batched(rank, convert) for name, convert in _BY_RANK.items() for rank in (1, 2, 3)},
    **each("convolution _convolution", _convolution),
    **each("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", _interpolating("linear")),
    "upsample_bicubic2d": _interpolating("cubic"),
}
