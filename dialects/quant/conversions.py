"""Ops that change how a tensor is represented: real = (integer - zero_point) * scale.

Scales are float32 and zero points are integers. Both broadcast against the tensor, so one op serves per-tensor,
per-channel and per-token quantization. Every float step is one IEEE float32 operation, in the order written.
"""

from typing import ClassVar

import numpy as np
from xdsl.irdl import operand_def

from .. import params
from ..base import TensorOp, tensor_op
from ..dims import Shape
from ..nn.elementwise import ElementwiseOp
from ..tensors import Tensor, broadcast, require, require_broadcasts_to, require_kind

FLOAT32 = np.dtype("float32")


def require_mapping(shape: Shape, scale: Tensor, zero_point: Tensor) -> None:
    require(scale.dtype == FLOAT32, f"a scale must be float32, but is {scale.dtype}")
    require_kind("a zero point", zero_point, "iu")
    require_broadcasts_to("a scale", scale, shape)
    require_broadcasts_to("a zero point", zero_point, shape)


class SaturatingOp(TensorOp):
    """The result has type `dtype` and is clipped to [min, max], which is the whole type by default."""

    dtype = params.dtype()
    min = params.optional_integer()
    max = params.optional_integer()

    @property
    def bounds(self) -> tuple[int, int]:
        whole = np.iinfo(self.dtype)
        return whole.min if self.min is None else self.min, whole.max if self.max is None else self.max

    def saturated(self, shape: Shape) -> Tensor:
        result = Tensor(shape, self.dtype)
        require(self.dtype.kind in "iu" and self.dtype.itemsize <= 4, f"cannot quantize to {self.dtype}")
        (low, high), whole = self.bounds, np.iinfo(self.dtype)
        require(whole.min <= low <= high <= whole.max, f"[{low}, {high}] is no range of {self.dtype}")
        return result


class RescalingOp(SaturatingOp):
    """Multiplies integers by a ratio of scales, and rounds.

    In `float32`, the ratio and the product are float32. In `fixed_point`, the ratio is taken in float64 and
    rounded to a 31-bit multiplier and a shift, and the product is exact in 64 bits.
    """

    arithmetic = params.choice("float32", "fixed_point", required=True)
    ties = params.choice("even", "away", "up", required=True)


@tensor_op
class QuantizeOp(SaturatingOp, ElementwiseOp):
    """clip(round(x / scale) + zero_point, min, max). NaN gives min.

    With `reciprocal`, x * (1 / scale) stands for the division, which is faster.
    """

    name = "quant.quantize"
    input = operand_def()
    scale = operand_def()
    zero_point = operand_def()
    ties = params.choice("even", "away", required=True)
    reciprocal = params.flag()

    def infer(self, input: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
        require_kind("the input", input, "f")
        require_mapping(input.shape, scale, zero_point)
        return self.saturated(input.shape)


@tensor_op
class DequantizeOp(ElementwiseOp):
    """float32(x - zero_point) * scale"""

    name = "quant.dequantize"
    input = operand_def()
    scale = operand_def()
    zero_point = operand_def()

    def infer(self, input: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
        require_kind("the input", input, "iu")
        require_mapping(input.shape, scale, zero_point)
        return Tensor(input.shape, FLOAT32)


@tensor_op
class RequantizeOp(RescalingOp, ElementwiseOp):
    """clip(round((x - input_zero_point) * (input_scale / scale)) + zero_point, min, max)

    `arithmetic` is `float32`, or `fixed_point` for a 31-bit multiplier and a shift.
    """

    name = "quant.requantize"
    input = operand_def()
    input_scale = operand_def()
    input_zero_point = operand_def()
    scale = operand_def()
    zero_point = operand_def()

    def infer(self, input: Tensor, *mappings: Tensor) -> Tensor:
        require_kind("the input", input, "iu")
        require_mapping(input.shape, *mappings[:2])
        require_mapping(input.shape, *mappings[2:])
        return self.saturated(input.shape)


@tensor_op
class QAddOp(RescalingOp, ElementwiseOp):
    """clip(round(L + R) + zero_point, min, max), with L = (lhs - lhs_zero_point) * (lhs_scale / scale).

    R is alike. Either side may be an accumulator. In `fixed_point`, L and R keep 16 fraction bits, each
    rounded with ties up, until they are added.
    """

    name = "quant.qadd"
    lhs = operand_def()
    lhs_scale = operand_def()
    lhs_zero_point = operand_def()
    rhs = operand_def()
    rhs_scale = operand_def()
    rhs_zero_point = operand_def()
    scale = operand_def()
    zero_point = operand_def()

    FRACTION_BITS: ClassVar[int] = 16

    def infer(self, *operands: Tensor) -> Tensor:
        shape = broadcast(operands[0].shape, operands[3].shape)
        for side, scale, zero_point in (operands[:3], operands[3:6]):
            require_kind("the input", side, "iu")
            require_mapping(shape, scale, zero_point)
        require_mapping(shape, *operands[6:])
        return self.saturated(shape)


@tensor_op
class FixedPointMultiplyOp(ElementwiseOp):
    """round(x * multiplier * 2^(shift - 31)), computed in 64 bits and wrapped to the input's type."""

    name = "quant.fixed_point_multiply"
    input = operand_def()
    multiplier = params.integer()
    shift = params.integer()
    ties = params.choice("up", "away", "even", required=True)

    def infer(self, input: Tensor) -> Tensor:
        require_kind("the input", input, "iu")
        require(abs(self.multiplier) <= 2**31, f"the multiplier {self.multiplier} has more than 31 bits")
        require(self.shift <= 31, f"the shift {self.shift} is more than 31")
        return input


@tensor_op
class LookupOp(TensorOp):
    """table[x - lowest], where lowest is the least value of the 8-bit or 16-bit input's type."""

    name = "quant.lookup"
    input = operand_def()
    table = operand_def()

    def infer(self, input: Tensor, table: Tensor) -> Tensor:
        require_kind("the input", input, "iu")
        entries = 256**input.dtype.itemsize
        require(table.shape == (entries,), f"the table must have shape [{entries}]")
        return Tensor(input.shape, table.dtype)


@tensor_op
class RangeScaleOp(ElementwiseOp):
    """The scale that spreads [low, high] and zero over `steps` steps, for quantizing at run time.

    max((max(high, 0) - min(low, 0)) / steps, 2^-100). The zero point is then `quantize(-low)`.
    """

    name = "quant.range_scale"
    low = operand_def()
    high = operand_def()
    steps = params.integer()

    SMALLEST: ClassVar[float] = 2.0**-100

    def infer(self, low: Tensor, high: Tensor) -> Tensor:
        require(low.dtype == high.dtype == FLOAT32, "both ends of the range must be float32")
        require(self.steps > 0, "the number of steps must be positive")
        return Tensor(broadcast(low.shape, high.shape), FLOAT32)
