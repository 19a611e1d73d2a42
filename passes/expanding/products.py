"""Convolutions and matmuls, as those that have kernels."""

import math

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn, quant
from ...dialects.base import Operand
from ...dialects.nn.build import (
    array_of,
    broadcast_to,
    cast,
    concat,
    narrow,
    reduce,
    reshape,
    shape_of,
    transpose,
    unsqueeze,
)
from ...dialects.tensors import Array, info
from .quantized import centred
from .registry import expands

LEAST_GROUP_OUTPUTS = 16
"""Narrower groups would leave most of a vector empty, so they are merged."""


@expands(nn.MatmulOp, quant.QMatmulOp)
def _matmul(op: nn.MatmulOp | quant.QMatmulOp, lhs: SSAValue, rhs: SSAValue, *_: SSAValue) -> Operand | None:
    """Take off a bias and a zero point that cannot be folded into packed weights."""
    from ...backends.native.kernels import is_bare, is_linear

    if is_linear(op) or is_bare(op):
        return None
    if isinstance(op, nn.MatmulOp):
        total = op.rebuilt(lhs, rhs)
    elif info(op.zero_point).shape[-1:] in ((), (1,)):
        axis, weights = -1 if op.transpose_rhs else -2, array_of(rhs)
        # Folding the cast would write all weights out again, four times as large.
        column_sums = reduce(cast(rhs, op.dtype), "sum", [axis]) if weights is None else weights.sum(axis, op.dtype)
        added = nn.MulOp(cast(op.zero_point, op.dtype), unsqueeze(column_sums, [-2]))
        total = nn.SubOp(op.rebuilt(lhs, rhs, np.int32(0)), added)
    else:
        total = op.rebuilt(centred(lhs, op.zero_point), rhs, np.int32(0))
    return total if op.bias is None else nn.AddOp(total, op.bias)


def _conv_by_slices(op: nn.ConvLikeOp, weights: Array) -> Operand | None:
    """With one axis fewer: each place on the first axis is an image, whose channels hold the slices of its window."""
    x, (first, *others), (images, places, *_) = op.input, op.window(weights.shape[2:]), info(op.result).sizes
    *sizes, channels = info(x).sizes[2:]
    zero = array_of(op.zero_point) if isinstance(op, quant.QConvOp) else np.zeros(())
    if zero is None or (zero.astype(info(x).dtype) != zero).any():
        return None
    zero = np.broadcast_to(zero.ravel(), channels).astype(info(x).dtype)
    before, after = ([broadcast_to(zero, [images, n, *sizes, channels])] * (n > 0) for n in (first.before, first.after))
    padded = reshape(concat([*before, x, *after], 1), [images, -1, *sizes, op.groups, channels // op.groups])
    slices = [narrow(padded, 1, tap * first.dilation, places, first.stride) for tap in range(first.kernel)]
    operands: list[Operand] = [
        reshape(concat(slices, -1), [images * places, *sizes, -1]),
        weights.swapaxes(1, 2).reshape(len(weights), -1, *weights.shape[3:]),
    ]
    if isinstance(op, quant.QConvOp):
        operands.append(np.tile(zero.reshape(op.groups, -1), first.kernel).ravel())
    _, strides, dilations, befores, afters = zip(*others, strict=True)
    conv = op.rebuilt(
        *operands, *op.operands[len(operands) :], strides=strides, dilations=dilations, padding=befores + afters
    )
    return reshape(conv, info(op.result).shape)


@expands(nn.ConvOp, quant.QConvOp)
def _conv(op: nn.ConvLikeOp, x: SSAValue, weight: SSAValue, *others: SSAValue) -> Operand | None:
    if not op.channels_last or (weights := array_of(weight)) is None:
        return None
    if weights.ndim > 4:
        return _conv_by_slices(op, weights)
    outputs, inputs = len(weights) // op.groups, weights.shape[1]
    if op.groups == 1 or outputs == inputs == 1 or 2 * outputs > LEAST_GROUP_OUTPUTS:
        return None
    merged = max(n for n in range(1, LEAST_GROUP_OUTPUTS // outputs + 1) if op.groups % n == 0)
    if merged == 1:
        return None
    blocks = np.zeros((op.groups // merged, merged, outputs, merged, *weights.shape[1:]), weights.dtype)
    for index in range(merged):
        blocks[:, index, :, index] = weights.reshape(-1, merged, outputs, *weights.shape[1:])[:, index]
    diagonal = blocks.reshape(len(weights), merged * inputs, *weights.shape[2:])
    return op.rebuilt(x, diagonal, *others, groups=op.groups // merged)


@expands(nn.ConvTransposeOp, quant.QConvTransposeOp)
def _conv_transpose(
    op: nn.ConvTransposeOp | quant.QConvTransposeOp, x: SSAValue, weight: SSAValue, *_: SSAValue
) -> Operand | None:
    """Output s m + r, for stride s, reads inputs m, m - 1, ... through taps r, r + s, ...

    So each phase r is a plain convolution. One computes them all as channels, and a view interleaves them.
    """
    if not op.channels_last or (weights := array_of(weight)) is None:
        return None
    window, groups, outputs = op.window(weights.shape[2:]), op.groups, len(weights) // op.groups
    rank, strides = len(window), [axis.stride for axis in window]
    taps = [-(-axis.span // axis.stride) for axis in window]
    spread = np.zeros((*weights.shape[:2], *np.multiply(taps, strides)), weights.dtype)
    spread[(..., *(slice(0, axis.span, axis.dilation) for axis in window))] = weights
    spread = spread.reshape(groups, outputs, -1, *np.ravel([taps, strides], "F"))
    tap_axes, phase_axes = range(3, 3 + 2 * rank, 2), range(4, 4 + 2 * rank, 2)
    phased = (
        np.flip(spread, tuple(tap_axes)).transpose(0, *phase_axes, 1, 2, *tap_axes).reshape(-1, weights.shape[1], *taps)
    )

    batch, *sizes = info(x).sizes[:-1]
    wanted = info(op.result).sizes[1:-1]
    positions = [-(-(axis.before + size) // axis.stride) for axis, size in zip(window, wanted, strict=True)]
    padding = [tap - 1 for tap in taps] + [max(count - size, 0) for count, size in zip(positions, sizes, strict=True)]
    bias = None
    if op.bias is not None:
        phases = broadcast_to(reshape(op.bias, [groups, 1, outputs]), [groups, math.prod(strides), outputs])
        bias = reshape(phases, [-1])
    settings = {"groups": groups, "padding": padding, "channels_last": True}
    if isinstance(op, quant.QConvTransposeOp):
        conv = quant.QConvOp(x, phased, op.zero_point, bias, dtype=op.dtype, **settings)
    else:
        conv = nn.ConvOp(x, phased, bias, **settings)

    places = shape_of(conv)[1:-1]
    order = [0, *np.ravel([range(1, rank + 1), range(rank + 2, 2 * rank + 2)], "F"), rank + 1, 2 * rank + 2]
    result = transpose(reshape(conv, [batch, *places, groups, *strides, outputs]), order)
    result = reshape(result, [batch, *(count * stride for count, stride in zip(places, strides, strict=True)), -1])
    for index, (axis, size) in enumerate(zip(window, wanted, strict=True), 1):
        result = narrow(result, index, axis.before, size)
    return result
