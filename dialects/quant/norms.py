"""Normalization on integers."""

from typing import ClassVar

import numpy as np
from xdsl.irdl import operand_def

from .. import params
from ..base import TensorOp, tensor_op
from ..tensors import Tensor, require


@tensor_op
class QNormalizeOp(TensorOp):
    """(x - mean) / sqrt(variance + epsilon / n^2) in each row of n, as int32 with 16 fraction bits.

    The input's scale and zero point cancel out. With S = sum(x) and Q = sum(x^2), all in int64:

        R = max(isqrt(n Q - S^2 + epsilon), 1)
        result = ((n x - S) * (2^46 // R) + 2^29) >> 30
    """

    name = "quant.qnormalize"
    input = operand_def()
    epsilon = params.integer(0)

    FRACTION_BITS: ClassVar[int] = 16
    LONGEST_ROW: ClassVar[int] = 2**15
    LARGEST_EPSILON: ClassVar[int] = 2**60

    def infer(self, input: Tensor) -> Tensor:
        require(input.rank and input.dtype == np.int16, "the input must be rows of int16")
        length = input.shape[-1]
        require(not isinstance(length, int) or length <= self.LONGEST_ROW, f"takes rows of at most {self.LONGEST_ROW}")
        require(0 <= self.epsilon <= self.LARGEST_EPSILON, "epsilon must lie in [0, 2^60]")
        return Tensor(input.shape, np.dtype("int32"))
