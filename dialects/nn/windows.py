"""Ops over the spatial axes of [batch, channels, spatial...] tensors, of any spatial rank."""

from typing import NamedTuple

from xdsl.irdl import operand_def, opt_operand_def

from .. import params
from ..base import TensorOp, tensor_op
from ..dims import Dim, Expr, Shape
from ..tensors import Tensor, common_dtype, may_equal, may_match, require, require_kind


class WindowAxis(NamedTuple):
    """How a window slides along one spatial axis."""

    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def positions(self, size: Dim) -> Dim:
        return (size + self.before + self.after - self.span) // self.stride + 1


class SpatialOp(TensorOp):
    """With `channels_last`, the input and the result are [batch, spatial..., channels]."""

    input = operand_def()
    channels_last = params.flag()

    def split(self, shape: Shape) -> tuple[Dim, Dim, Shape]:
        """Batch, channels and spatial sizes."""
        require(len(shape) >= 3, f"the input must have batch, channel and spatial axes, but has rank {len(shape)}")
        return (shape[0], shape[-1], shape[1:-1]) if self.channels_last else (shape[0], shape[1], shape[2:])

    def join(self, batch: Dim, channels: Dim, spatial: Shape) -> Shape:
        return (batch, *spatial, channels) if self.channels_last else (batch, channels, *spatial)


class WindowOp(SpatialOp):
    """`padding` holds the widths before each spatial axis, then those after each."""

    strides = params.integers(())
    padding = params.dims(())
    dilations = params.integers(())

    def window(self, kernel: Shape) -> list[WindowAxis]:
        rank = len(kernel)
        strides, dilations = self.strides or (1,) * rank, self.dilations or (1,) * rank
        padding = self.padding or (0,) * 2 * rank
        complete = len(strides) == len(dilations) == rank and len(padding) == 2 * rank
        require(complete, f"needs a stride, a dilation and two paddings for each of {rank} spatial axes")
        positive = all(isinstance(size, int) and size > 0 for size in (*kernel, *strides, *dilations))
        require(positive, "kernel sizes, strides and dilations must be positive numbers")
        require(all(isinstance(width, Expr) or width >= 0 for width in padding), "padding must not be negative")
        return list(map(WindowAxis, kernel, strides, dilations, padding, padding[rank:], strict=False))  # pyright: ignore

    def output_sizes(self, window: list[WindowAxis], spatial: Shape) -> Shape:
        return tuple(axis.positions(size) for axis, size in zip(window, spatial, strict=True))

    def slide(self, kernel: Shape, spatial: Shape) -> Shape:
        require(len(kernel) == len(spatial), f"the kernel has {len(kernel)} axes, the input {len(spatial)}")
        sizes = self.output_sizes(self.window(kernel), spatial)
        fits = all(isinstance(size, Expr) or size > 0 for size in sizes)
        require(fits, f"a kernel of {list(kernel)} does not fit an input of {list(spatial)}")
        return sizes


class ConvLikeOp(WindowOp):
    """The weight is [output channels, input channels / groups, kernel...] in either layout."""

    weight = operand_def()
    groups = params.integer(1)

    def convolved_shape(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Shape:
        batch, channels, spatial = self.split(input.shape)
        sizes = self.slide(weight.shape[2:], spatial)
        outputs, per_group = weight.shape[:2]
        fits = self.groups > 0 and may_equal(channels, per_group * self.groups) and outputs % self.groups == 0
        require(fits, f"a weight of {list(weight.shape)} in {self.groups} groups does not fit {channels} channels")
        require(bias is None or may_match(bias.shape, (outputs,)), f"the bias must have shape [{outputs}]")
        return self.join(batch, outputs, sizes)


class TransposedOp(ConvLikeOp):
    """Input i adds to output i * stride + k * dilation - padding, for each tap k of the kernel."""

    output_padding = params.integers(())

    def output_sizes(self, window: list[WindowAxis], spatial: Shape) -> Shape:
        extras = self.output_padding or (0,) * len(window)
        require(len(extras) == len(window) and min(extras) >= 0, "needs an output padding for each spatial axis")
        return tuple(
            (size - 1) * axis.stride + axis.span - axis.before - axis.after + extra
            for axis, size, extra in zip(window, spatial, extras, strict=True)
        )


class FloatConvOp(ConvLikeOp):
    bias = opt_operand_def()

    def infer(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        require_kind("the input", input, "f")
        return Tensor(self.convolved_shape(input, weight, bias), common_dtype(input, weight, bias))


@tensor_op
class ConvOp(FloatConvOp):
    """Cross-correlation with a weight of [outputs, inputs / groups, kernel...], plus the bias. Pads with 0."""

    name = "nn.conv"


@tensor_op
class ConvTransposeOp(FloatConvOp, TransposedOp):
    """Transposed convolution. The weight is [outputs, inputs / groups, kernel...], as for `nn.conv`."""

    name = "nn.conv_transpose"


class PoolOp(WindowOp):
    """`overhang` is more room after each spatial axis that no window counts, as a ceil mode needs."""

    kernel = params.integers()
    overhang = params.dims(())

    def output_sizes(self, window: list[WindowAxis], spatial: Shape) -> Shape:
        overhang = self.overhang or (0,) * len(window)
        require(len(overhang) == len(window), "needs an overhang for each spatial axis")
        return super().output_sizes(window, tuple(size + more for size, more in zip(spatial, overhang, strict=True)))

    def infer(self, input: Tensor) -> Tensor:
        require_kind("the input", input, "iuf")
        batch, channels, spatial = self.split(input.shape)
        return Tensor(self.join(batch, channels, self.slide(self.kernel, spatial)), input.dtype)


@tensor_op
class MaxPoolOp(PoolOp):
    """The greatest element of each window. Padding never wins."""

    name = "nn.max_pool"


@tensor_op
class AvgPoolOp(PoolOp):
    """The mean of each window, with or without its padding. Integers are truncated toward zero."""

    name = "nn.avg_pool"
    count_padding = params.flag()


@tensor_op
class AdaptivePoolOp(SpatialOp):
    """Pools to the spatial sizes `size`. Of n inputs and m outputs, output i covers [i n / m, (i + 1) n / m).

    The bounds are rounded outward. An integer mean is truncated toward zero.
    """

    name = "nn.adaptive_pool"
    kind = params.choice("avg", "max", required=True)
    size = params.dims()

    def infer(self, input: Tensor) -> Tensor:
        require_kind("the input", input, "iuf")
        batch, channels, spatial = self.split(input.shape)
        require(len(self.size) == len(spatial), f"needs a size for each of {len(spatial)} spatial axes")
        return Tensor(self.join(batch, channels, self.size), input.dtype)


@tensor_op
class ResizeOp(TensorOp):
    """Interpolates each axis to its size in `shape`, with the coordinate rules of ONNX's Resize.

    `scales`, one for each axis, are the ratios of the sizes by default. `nearest` rounds a coordinate.
    """

    name = "nn.resize"
    input = operand_def()
    shape = params.dims()
    mode = params.choice("nearest", "linear", "cubic", required=True)
    coordinates = params.choice(
        "half_pixel",
        "asymmetric",
        "align_corners",
        "pytorch_half_pixel",
        "tf_half_pixel_for_nn",
        "half_pixel_symmetric",
    )
    scales = params.reals(())
    nearest = params.choice("floor", "ceil", "round_prefer_floor", "round_prefer_ceil", "round_even")
    cubic_alpha = params.real(-0.75)
    exclude_outside = params.flag()

    def infer(self, input: Tensor) -> Tensor:
        complete = len(self.shape) == input.rank and len(self.scales) in (0, input.rank)
        require(
            complete and min(self.scales, default=1) > 0,
            "needs a size, and a positive scale if any, for each axis",
        )
        return Tensor(self.shape, input.dtype)
