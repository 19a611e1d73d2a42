"""The rarer activations."""

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.base import Operand
from ...dialects.nn import build
from .arithmetic import add, div, dtype_of, greater, least, less, mul, sub, where, widened


def hard_sigmoid(x: SSAValue, alpha: float = 1 / 6, beta: float = 0.5) -> SSAValue:
    return nn.ClipOp(add(mul(x, alpha), beta), min=0, max=1).result


def elu(x: SSAValue, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> SSAValue:
    """scale * (x, or alpha * (e^(input_scale * x) - 1) where it is negative), which covers SELU and CELU too."""
    below = mul(nn.MathOp(mul(least(x, 0), input_scale), function="expm1"), alpha)
    return mul(add(nn.ReluOp(x), below), scale)


def selu(x: SSAValue, alpha: float = 1.6732632423543772, scale: float = 1.0507009873554805) -> SSAValue:
    return elu(x, alpha, scale)


def celu(x: SSAValue, alpha: float = 1) -> SSAValue:
    return elu(x, alpha, input_scale=1 / alpha)


def prelu(x: SSAValue, slope: Operand) -> SSAValue:
    """`slope` broadcasts against x."""
    return where(less(x, 0), mul(x, slope), x)


def mish(x: SSAValue) -> SSAValue:
    return mul(x, nn.TanhOp(nn.SoftplusOp(x)))


def softplus(x: SSAValue, beta: float = 1) -> SSAValue:
    return div(nn.SoftplusOp(mul(x, beta)), beta)


def softsign(x: SSAValue) -> SSAValue:
    return div(x, add(nn.AbsOp(x), 1))


def swish(x: SSAValue, beta: float = 1) -> SSAValue:
    return nn.SiluOp(x).result if beta == 1 else mul(x, nn.SigmoidOp(mul(x, beta)))


def log_sigmoid(x: SSAValue) -> SSAValue:
    return nn.NegOp(nn.SoftplusOp(nn.NegOp(x))).result


def thresholded_relu(x: SSAValue, threshold: float, below: float = 0) -> SSAValue:
    return where(greater(x, threshold), x, below)


def shrink(x: SSAValue, threshold: float, bias: float) -> SSAValue:
    """0 within the threshold, else x moved toward 0 by the bias: hard for a bias of 0, soft for the threshold."""
    return where(less(x, -threshold), add(x, bias), where(greater(x, threshold), sub(x, bias), 0))


def log_sum_exp(x: SSAValue, axes: list[int] | None, keepdims: bool) -> SSAValue:
    def peak(keep: bool) -> SSAValue:
        limit = float(np.finfo(dtype_of(x)).max)
        return nn.ClipOp(build.reduce(x, "max", axes, keep), min=-limit, max=limit).result

    total = build.reduce(nn.ExpOp(widened(sub(x, peak(True)))), "sum", axes, keepdims)
    return add(build.cast(nn.LogOp(total), dtype_of(x)), peak(keepdims))
