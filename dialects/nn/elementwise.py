"""Ops that work element by element, with NumPy's broadcasting. Integer arithmetic wraps."""

import math
from typing import ClassVar

import numpy as np
from xdsl.irdl import operand_def

from .. import params
from ..base import TensorOp, tensor_op
from ..tensors import Tensor, broadcast, common_dtype, info, require_kind


class ElementwiseOp(TensorOp):
    """Each element of the result depends only on the elements at the same place in the operands."""


class UnaryOp(ElementwiseOp):
    KINDS: ClassVar[str] = "f"
    input = operand_def()

    def infer(self, input: Tensor) -> Tensor:
        require_kind("the input", input, self.KINDS)
        return input


class NumericUnaryOp(UnaryOp):
    KINDS: ClassVar[str] = "iuf"


class BinaryOp(ElementwiseOp):
    KINDS: ClassVar[str] = "iuf"
    lhs = operand_def()
    rhs = operand_def()

    def infer(self, lhs: Tensor, rhs: Tensor) -> Tensor:
        require_kind("the input", lhs, self.KINDS)
        return Tensor(broadcast(lhs.shape, rhs.shape), common_dtype(lhs, rhs))


class BitwiseOp(BinaryOp):
    KINDS: ClassVar[str] = "biu"


class CompareOp(BinaryOp):
    def infer(self, lhs: Tensor, rhs: Tensor) -> Tensor:
        common_dtype(lhs, rhs)
        return Tensor(broadcast(lhs.shape, rhs.shape), np.dtype(bool))


@tensor_op
class AbsOp(NumericUnaryOp):
    """|x|"""

    name = "nn.abs"


@tensor_op
class NegOp(NumericUnaryOp):
    """-x"""

    name = "nn.neg"


@tensor_op
class SignOp(NumericUnaryOp):
    """-1, 0 or 1."""

    name = "nn.sign"


@tensor_op
class ReluOp(NumericUnaryOp):
    """max(x, 0)"""

    name = "nn.relu"


@tensor_op
class FloorOp(UnaryOp):
    """The greatest whole number up to x."""

    name = "nn.floor"


@tensor_op
class CeilOp(UnaryOp):
    """The least whole number from x on."""

    name = "nn.ceil"


@tensor_op
class RoundOp(UnaryOp):
    """The nearest whole number, with ties to even or away from zero."""

    name = "nn.round"
    ties = params.choice("even", "away", required=True)


@tensor_op
class SqrtOp(UnaryOp):
    """The square root."""

    name = "nn.sqrt"


@tensor_op
class RsqrtOp(UnaryOp):
    """1 / sqrt(x)"""

    name = "nn.rsqrt"


@tensor_op
class ExpOp(UnaryOp):
    """e^x"""

    name = "nn.exp"


@tensor_op
class LogOp(UnaryOp):
    """The natural logarithm."""

    name = "nn.log"


@tensor_op
class ErfOp(UnaryOp):
    """Gauss's error function."""

    name = "nn.erf"


@tensor_op
class TanhOp(UnaryOp):
    """The hyperbolic tangent."""

    name = "nn.tanh"


@tensor_op
class SigmoidOp(UnaryOp):
    """1 / (1 + e^-x)"""

    name = "nn.sigmoid"


@tensor_op
class SiluOp(UnaryOp):
    """x / (1 + e^-x)"""

    name = "nn.silu"


@tensor_op
class HardSwishOp(UnaryOp):
    """x * clip(x / 6 + 1/2, 0, 1)"""

    name = "nn.hard_swish"


@tensor_op
class SoftplusOp(UnaryOp):
    """log(1 + e^x)"""

    name = "nn.softplus"


@tensor_op
class GeluOp(UnaryOp):
    """x (1 + erf(x / sqrt 2)) / 2, or with tanh(sqrt(2 / pi) (x + 0.044715 x^3)) in place of the erf."""

    name = "nn.gelu"
    approximate = params.flag()


@tensor_op
class LeakyReluOp(UnaryOp):
    """x where it is positive, else alpha * x."""

    name = "nn.leaky_relu"
    alpha = params.real()


@tensor_op
class MathOp(UnaryOp):
    """One of C's less common functions, by name."""

    name = "nn.math"
    function = params.choice(
        *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"),
        *("log2", "log10", "log1p", "expm1", "trunc"),
        required=True,
    )


@tensor_op
class NotOp(UnaryOp):
    """Every bit flipped."""

    name = "nn.not"
    KINDS: ClassVar[str] = "biu"


@tensor_op
class ClipOp(NumericUnaryOp):
    """min(max(x, min), max)"""

    name = "nn.clip"
    min = params.real(-math.inf)
    max = params.real(math.inf)

    @property
    def bounds(self) -> tuple[float, float]:
        """The bounds as values of the input's type."""
        dtype = info(self.input).dtype
        if dtype.kind == "f":
            return self.min, self.max
        whole = np.iinfo(dtype)
        low, high = (int(min(max(bound, whole.min), whole.max)) for bound in (self.min, self.max))
        return low, high


@tensor_op
class AddOp(BinaryOp):
    """lhs + rhs"""

    name = "nn.add"


@tensor_op
class SubOp(BinaryOp):
    """lhs - rhs"""

    name = "nn.sub"


@tensor_op
class MulOp(BinaryOp):
    """lhs * rhs"""

    name = "nn.mul"


@tensor_op
class DivOp(BinaryOp):
    """lhs / rhs. Integers are truncated toward zero, and give 0 for a zero divisor."""

    name = "nn.div"


@tensor_op
class FloorDivOp(BinaryOp):
    """floor(lhs / rhs)"""

    name = "nn.floor_div"


@tensor_op
class ModOp(BinaryOp):
    """The remainder of `floor_div`, which has the sign of rhs."""

    name = "nn.mod"


@tensor_op
class RemOp(BinaryOp):
    """The remainder of a truncating division, which has the sign of lhs."""

    name = "nn.rem"


@tensor_op
class PowOp(BinaryOp):
    """lhs ^ rhs"""

    name = "nn.pow"


@tensor_op
class MaxOp(BinaryOp):
    """The greater of the two."""

    name = "nn.max"


@tensor_op
class MinOp(BinaryOp):
    """The lesser of the two."""

    name = "nn.min"


@tensor_op
class AndOp(BitwiseOp):
    """lhs & rhs"""

    name = "nn.and"


@tensor_op
class OrOp(BitwiseOp):
    """lhs | rhs"""

    name = "nn.or"


@tensor_op
class XorOp(BitwiseOp):
    """The exclusive or of each bit."""

    name = "nn.xor"


@tensor_op
class ShiftLeftOp(BinaryOp):
    """lhs << (rhs mod the type's width)"""

    name = "nn.shift_left"
    KINDS: ClassVar[str] = "iu"


@tensor_op
class ShiftRightOp(BinaryOp):
    """lhs >> (rhs mod the type's width), which rounds down."""

    name = "nn.shift_right"
    KINDS: ClassVar[str] = "iu"


@tensor_op
class EqualOp(CompareOp):
    """lhs == rhs"""

    name = "nn.equal"


@tensor_op
class NotEqualOp(CompareOp):
    """lhs != rhs"""

    name = "nn.not_equal"


@tensor_op
class LessOp(CompareOp):
    """lhs < rhs"""

    name = "nn.less"


@tensor_op
class LessEqualOp(CompareOp):
    """lhs <= rhs"""

    name = "nn.less_equal"


@tensor_op
class GreaterOp(CompareOp):
    """lhs > rhs"""

    name = "nn.greater"


@tensor_op
class GreaterEqualOp(CompareOp):
    """lhs >= rhs"""

    name = "nn.greater_equal"


@tensor_op
class CastOp(ElementwiseOp):
    """x as another element type. An integer wraps.

    A float is truncated toward zero and saturated to int32 (int64 for wider results) first; NaN gives 0.
    """

    name = "nn.cast"
    input = operand_def()
    dtype = params.dtype()

    def infer(self, input: Tensor) -> Tensor:
        return Tensor(input.shape, self.dtype)


@tensor_op
class WhereOp(ElementwiseOp):
    """lhs where the condition holds, else rhs."""

    name = "nn.where"
    condition = operand_def()
    lhs = operand_def()
    rhs = operand_def()

    def infer(self, condition: Tensor, lhs: Tensor, rhs: Tensor) -> Tensor:
        require_kind("the condition", condition, "b")
        return Tensor(broadcast(condition.shape, lhs.shape, rhs.shape), common_dtype(lhs, rhs))
