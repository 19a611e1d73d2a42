"""Normalizations. A scale or bias of None is left out."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.dims import Dim, product
from ...dialects.nn import build
from .arithmetic import add, dtype_of, mul, power, square, sub, widened
from .movement import full


def affine(x: SSAValue, scale: SSAValue | None, bias: SSAValue | None, axis: int | None = None) -> SSAValue:
    """x * scale + bias, for vectors along `axis`, or tensors that broadcast as they are."""
    for combine, operand in ((mul, scale), (add, bias)):
        if operand is not None:
            x = combine(x, operand if axis is None else build.along(operand, axis, len(build.shape_of(x))))
    return x


def standardize(x: SSAValue, axes: Sequence[int], epsilon: float) -> SSAValue:
    """(x - mean) / sqrt(variance + epsilon), with the moments over `axes`."""
    return rms_norm(sub(x, build.reduce(x, "mean", axes, True)), axes, epsilon)


def rms_norm(x: SSAValue, axes: Sequence[int], epsilon: float) -> SSAValue:
    return mul(x, nn.RsqrtOp(add(build.reduce(square(x), "mean", axes, True), epsilon)))


def layer_norm(x: SSAValue, scale: SSAValue | None, bias: SSAValue | None, axis: int, epsilon: float) -> SSAValue:
    """Normalizes over all axes from `axis` on. The scale and bias broadcast against x."""
    shape = build.shape_of(x)
    axis = build.positive_axis(axis, len(shape))
    width = product(shape[axis:])
    if any(given is not None and len(build.shape_of(given)) > len(shape) - axis for given in (scale, bias)):
        return affine(layer_norm(x, None, None, axis, epsilon), scale, bias)

    def row(given: SSAValue | None, default: int) -> SSAValue:
        if given is None:
            return full([width], default, dtype_of(x))
        return build.reshape(build.broadcast_to(given, shape[axis:]), [width])

    rows = build.reshape(x, [*shape[:axis], width])
    return build.reshape(nn.LayerNormOp(rows, row(scale, 1), row(bias, 0), epsilon=epsilon), shape)


def group_norm(x: SSAValue, scale: SSAValue | None, bias: SSAValue | None, groups: Dim, epsilon: float) -> SSAValue:
    """x is channels first. The scale and bias have one element for each channel."""
    shape = build.shape_of(x)
    grouped = build.reshape(x, [shape[0], groups, product([shape[1] // groups, *shape[2:]])])
    return affine(build.reshape(layer_norm(grouped, None, None, -1, epsilon), shape), scale, bias, 1)


def instance_norm(x: SSAValue, scale: SSAValue | None, bias: SSAValue | None, epsilon: float) -> SSAValue:
    return group_norm(x, scale, bias, build.shape_of(x)[1], epsilon)


def lp_norm(x: SSAValue, order: float, axes: Sequence[int] | None, keepdims: bool) -> SSAValue:
    if order == 2:
        total = build.reduce(square(x), "sum", axes, keepdims)
        is_float = dtype_of(x).kind == "f"
        return build.cast(nn.SqrtOp(total if is_float else build.cast(total, np.float64)), dtype_of(x))
    if abs(order) == np.inf:
        return build.reduce(nn.AbsOp(x), "max" if order > 0 else "min", axes, keepdims)
    return power(build.reduce(power(nn.AbsOp(x), order), "sum", axes, keepdims), 1 / order)


def local_response_norm(
    x: SSAValue, size: int, alpha: float, beta: float, bias: float, axis: int = 1, before: int | None = None
) -> SSAValue:
    """x / (bias + alpha * mean(x^2))^beta, over `size` neighbours along `axis`, `before` of them earlier ones."""
    shape = build.shape_of(x)
    axis, before = build.positive_axis(axis, len(shape)), (size - 1) // 2 if before is None else before
    planes = build.reshape(square(widened(x)), [product(shape[:axis]), 1, shape[axis], product(shape[axis + 1 :])])
    means = nn.AvgPoolOp(planes, kernel=[size, 1], padding=[before, 0, size - 1 - before, 0], count_padding=True)
    return mul(x, build.cast(power(add(mul(build.reshape(means, shape), alpha), bias), -beta), dtype_of(x)))
