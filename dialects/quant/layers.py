"""Layers on integers. Sums are exact, unless they wrap in the accumulator's type."""

from typing import ClassVar

import numpy as np
from xdsl.irdl import operand_def, opt_operand_def

from .. import params
from ..base import TensorOp, tensor_op
from ..dims import Dim, Shape
from ..nn.products import AttentionLikeOp, MatmulLikeOp
from ..nn.reductions import reduced_shape
from ..nn.windows import ConvLikeOp, PoolOp, TransposedOp
from ..tensors import Array, Tensor, require, require_broadcasts_to, require_kind
from .conversions import FLOAT32, RescalingOp, require_mapping


class AccumulatingOp(TensorOp):
    """`dtype` is the type of the accumulator, the bias and the result."""

    dtype = params.dtype("int32")

    def accumulated(self, shape: Shape, bias: Tensor | None, *operands: Tensor) -> Tensor:
        for operand in operands:
            require_kind("each operand", operand, "iu")
        require(self.dtype.kind in "iu", f"cannot accumulate in {self.dtype}")
        require(bias is None or bias.dtype == self.dtype, f"the bias must be {self.dtype}")
        return Tensor(shape, self.dtype)


class IntegerConvOp(AccumulatingOp, ConvLikeOp):
    zero_point = operand_def()
    bias = opt_operand_def()

    def infer(self, input: Tensor, weight: Tensor, zero_point: Tensor, bias: Tensor | None = None) -> Tensor:
        shape = self.convolved_shape(input, weight, bias)
        channels = self.split(input.shape)[1]
        require(zero_point.shape in ((), (channels,)), f"the zero point must have shape [] or [{channels}]")
        return self.accumulated(shape, bias, input, weight, zero_point)


@tensor_op
class QConvOp(IntegerConvOp):
    """conv(x - zero_point, weight) + bias, exactly. Padding therefore holds the zero point.

    The zero point is a scalar, or one for each input channel.
    """

    name = "quant.qconv"


@tensor_op
class QConvTransposeOp(IntegerConvOp, TransposedOp):
    """conv_transpose(x - zero_point, weight) + bias, exactly."""

    name = "quant.qconv_transpose"


@tensor_op
class QMatmulOp(AccumulatingOp, MatmulLikeOp):
    """(lhs - zero_point) @ rhs + bias, exactly. The zero point broadcasts against lhs."""

    name = "quant.qmatmul"
    zero_point = operand_def()
    bias = opt_operand_def()

    def infer(self, lhs: Tensor, rhs: Tensor, zero_point: Tensor, bias: Tensor | None = None) -> Tensor:
        require_broadcasts_to("a zero point", zero_point, lhs.shape)
        return self.accumulated(self.product_shape(lhs, rhs, bias), bias, lhs, rhs, zero_point)


class AveragingOp(RescalingOp):
    """The sum of x - input_zero_point is requantized from the float32 scale input_scale / count."""

    input = operand_def()
    input_scale = operand_def()
    input_zero_point = operand_def()
    scale = operand_def()
    zero_point = operand_def()

    def averaged(self, shape: Shape, input: Tensor, *mappings: Tensor) -> Tensor:
        require(input.dtype.kind in "iu" and input.dtype.itemsize <= 2, "the input must have 8 or 16 bits")
        require_mapping((), *mappings[:2])
        require_mapping((), *mappings[2:])
        return self.saturated(shape)


@tensor_op
class QMeanOp(AveragingOp):
    """The mean over `axes`: the exact sum of x - input_zero_point, requantized from input_scale / count.

    Scales and zero points are scalars.
    """

    name = "quant.qmean"
    axes = params.integers()
    keepdims = params.flag()

    def infer(self, input: Tensor, *mappings: Tensor) -> Tensor:
        return self.averaged(reduced_shape(input.shape, self.axes, self.keepdims), input, *mappings)


@tensor_op
class QAvgPoolOp(AveragingOp, PoolOp):
    """The mean of each window, in the arithmetic of `quant.qmean`."""

    name = "quant.qavg_pool"
    count_padding = params.flag()

    def infer(self, input: Tensor, *mappings: Tensor) -> Tensor:
        return self.averaged(PoolOp.infer(self, input).shape, input, *mappings)


@tensor_op
class QAttentionOp(AttentionLikeOp):
    """Attention on symmetric int8 tensors of [batch, tokens, heads * width]. The float32 result is in value steps.

    In each head, with the head's own scale, and float32 steps in this order:

        s = float32(query @ key^T) * scale + mask
        t = max((s - max(s)) * log2(e), -30), or -30 if that is NaN
        e = floor(2^floor(t) * 255 * 2^7 * P(t - floor(t))), where P is a cubic for 2^x
        p = (e + r) >> 7, which has 8 bits; r is 64 for the first 64 keys, and then 79 j mod 128 for key j
        result = float32(p @ value) * (128 / float32(max(sum(e), 1)))

    The divisor is the sum of the unrounded weights, which is more accurate than that of p. In a long row, many
    small weights can together outweigh the largest. Rounding to nearest would drop them all; r keeps their share.
    """

    name = "quant.qattention"
    scale = operand_def()
    mask = opt_operand_def()

    CUBIC: ClassVar[tuple[float, ...]] = tuple(255 * 128 * c for c in (0.0770671, 0.2276448, 0.6951168, 1.0))
    """255 * 2^7 * P for Horner's rule, highest power first. Within 9e-5 of 2^x, and exact at 0."""
    MOST_KEYS: ClassVar[int] = 2**16
    """Up to here, both sums fit int32."""

    @classmethod
    def dither(cls, keys: Dim) -> Array:
        """r, as uint8, for at least so many keys."""
        places = np.arange(keys if isinstance(keys, int) else cls.MOST_KEYS)
        return np.where(places < 64, 64, 79 * places % 128).astype(np.uint8)

    def infer(self, query: Tensor, key: Tensor, value: Tensor, scale: Tensor, mask: Tensor | None = None) -> Tensor:
        shape = self.attended_shape(query, key, value, mask)
        require(query.dtype == key.dtype == value.dtype == np.int8, "query, key and value must be int8")
        require(scale == Tensor((self.heads,), FLOAT32), f"the scale must be float32[{self.heads}]")
        keys = key.shape[1]
        require(not isinstance(keys, int) or keys <= self.MOST_KEYS, f"takes at most {self.MOST_KEYS} keys")
        return Tensor(shape, FLOAT32)
