"""Softmax on integers."""

import math

import numpy as np
from xdsl.irdl import operand_def, opt_operand_def

from .. import params
from ..base import tensor_op
from ..tensors import Tensor, require, require_axes, require_broadcasts_to, require_kind
from .conversions import SaturatingOp


@tensor_op
class QSoftmaxOp(SaturatingOp):
    """clip(round(softmax(x * input_scale) / scale) + zero_point, min, max) along `axis`, in integers.

    The result is within 0.55 of a step of the true softmax, for rows of up to 65,536. The input's zero point
    cancels out. Where the mask is false the probability is exactly zero, even if that is the whole row.
    """

    name = "quant.qsoftmax"
    input = operand_def()
    mask = opt_operand_def()
    axis = params.integer()
    input_scale = params.real()
    scale = params.real()
    zero_point = params.integer()

    def infer(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        require(input.dtype.kind in "iu" and input.dtype.itemsize == 1, "the input must be int8 or uint8")
        require(self.dtype.itemsize == 1, "the result must be int8 or uint8")
        require_axes([self.axis], input.rank)
        require(0 < self.input_scale < math.inf and 0 < self.scale < math.inf, "scales must be positive and finite")
        if mask is not None:
            require_kind("the mask", mask, "b")
            require_broadcasts_to("the mask", mask, input.shape)
        result, whole = self.saturated(input.shape), np.iinfo(self.dtype)
        require(whole.min <= self.zero_point <= whole.max, f"the zero point {self.zero_point} is no {self.dtype}")
        return result
