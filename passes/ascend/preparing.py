"""Rewrites after which each integer layer is a plain conv or matmul, read by one requantize or dequantize."""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects import graph, nn, quant
from ...dialects.names import error_at
from ...dialects.nn import build
from ...dialects.tensors import Array, info, replace_dim
from ..rewriting import replace
from ..rewriting.matching import constant, is_op, through
from ..simplifying.weights import derived
from .layers import channel_axis, geometry

REMEDY = "quantize the float model with --target ascend"
LAYER = is_op(quant.AccumulatingOp)
ADDEND = constant()
BIAS_ADDITION = LAYER.used_once() + through(ADDEND, nn.ReshapeOp)


def per_channel(layer: Any, value: SSAValue) -> Array | None:
    """A constant that broadcasts against the layer's result, as a vector, if it varies only along the channels."""
    shape, axis = info(value).shape, channel_axis(layer) - info(layer.result).rank
    while isinstance(value.owner, nn.ReshapeOp):
        value = value.owner.input
    array, channels = build.array_of(value), info(layer.result).shape[axis]
    if array is None or len(shape) > info(layer.result).rank:
        return None
    fits = array.size == 1 or (len(shape) >= -axis and shape[axis] == array.size == channels)
    return np.broadcast_to(array.ravel(), channels if isinstance(channels, int) else 1) if fits else None


def input_zero_point(layer: Any) -> int:
    zero = build.array_of(layer.zero_point)
    if zero is None or (zero != zero.flat[0]).any():
        raise error_at(layer, f"Ascend needs one constant zero point for the whole input; {REMEDY}")
    return int(zero.flat[0])


class AbsorbBias(RewritePattern):
    """layer(x) + constant -> layer(x, bias)"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.AddOp, rewriter: PatternRewriter) -> None:
        if not (found := BIAS_ADDITION.match(op)):
            return
        layer: Any = found.op(LAYER)
        addend = per_channel(layer, op.rhs if op.lhs is layer.result else op.lhs)
        bias = build.array_of(layer.bias) if layer.bias else 0
        if addend is not None and bias is not None and info(layer.result).shape[channel_axis(layer)] == len(addend):
            replace(rewriter, op, layer.rebuilt(*layer.operands[:3], addend + bias))


class AddInFloat(RewritePattern):
    """An accumulator cannot leave its layer, so it joins a residual sum as a float."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: quant.QAddOp, rewriter: PatternRewriter) -> None:
        if LAYER.match(op.lhs) or LAYER.match(op.rhs):
            total = nn.AddOp(quant.DequantizeOp(*op.operands[:3]), quant.DequantizeOp(*op.operands[3:6]))
            saturation = {"dtype": op.dtype, "min": op.min, "max": op.max}
            replace(rewriter, op, quant.QuantizeOp(total, op.scale, op.zero_point, ties="even", **saturation))


class SpreadTransposedConv(RewritePattern):
    """A transposed conv is a plain one, with a flipped kernel, on an input spread out with its zero point."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: quant.QConvTransposeOp, rewriter: PatternRewriter) -> None:
        if (weights := build.array_of(op.weight)) is None:
            raise error_at(op, "Ascend needs constant weights for a transposed convolution")
        x, zero, rank = op.input, build.like(input_zero_point(op), op.input), weights.ndim
        befores, afters = [], []
        for index, (window, size) in enumerate(
            zip(op.window(weights.shape[2:]), op.split(info(op.result).shape)[2], strict=True)
        ):
            axis = index + (1 if op.channels_last else 2)
            if window.stride > 1:
                shape, padding = info(x).shape, replace_dim((0,) * 2 * (rank + 1), rank + 2 + axis, window.stride - 1)
                spread = nn.PadOp(build.unsqueeze(x, [axis + 1]), zero, padding=padding)
                x = build.reshape(spread, replace_dim(shape, axis, shape[axis] * window.stride))
            length = info(x).shape[axis]
            before: Any = window.span - 1 - window.before
            after: Any = size + window.before - length
            x = build.narrow(x, axis, max(-before, 0), length + min(before, 0) + min(after, 0))
            befores.append(max(before, 0))
            afters.append(max(after, 0))
        flipped = derived(np.flip(weights, tuple(range(2, rank))).copy(), op.weight)
        options = geometry(op, quant.QConvOp) | {"strides": (), "padding": befores + afters}
        replace(rewriter, op, quant.QConvOp(x, flipped, *op.operands[2:], dtype=op.dtype, **options))


def reaches_output(accumulator: SSAValue) -> bool:
    """Whether the model returns these sums, or anything made from them without narrowing or scaling them."""
    pending, seen = [accumulator], {accumulator}
    while pending:
        for user in graph.users(pending.pop()):
            if not user.results:
                return True
            result = user.results[0]
            if result not in seen and info(result).dtype.kind in "iu" and info(result).dtype.itemsize >= 4:
                seen.add(result)
                pending.append(result)
    return False
