"""Turn a spelled-out normalization over one axis into `nn.layer_norm`.

    (x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon)  ->  layer_norm(x, ones, zeros)

`fold-affine` then takes in the scale and the bias that follow.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..dialects import nn
from ..dialects.nn import build
from ..dialects.nn.build import shape_of
from ..dialects.tensors import info
from .rewriting import replace, rewrite
from .rewriting.matching import is_op, scalar, wildcard
from .simplifying.scalars import (
    is_float,
)

x, epsilon, gain, bias = wildcard(), scalar(), wildcard(), wildcard()
mean = is_op(nn.ReduceOp, x, kind="mean", keepdims=True)
centred = x - mean
square = centred * centred | is_op(nn.PowOp, centred, scalar(2, 0))
variance = is_op(nn.ReduceOp, square, kind="mean", keepdims=True)
padded = variance + epsilon
deviation = is_op(nn.SqrtOp, padded) | is_op(nn.PowOp, padded, scalar(0.5, 0))
inverse = is_op(nn.RsqrtOp, padded) | 1 / deviation | is_op(nn.PowOp, padded, scalar(-0.5, 0))
factor = inverse * gain

NORMALIZED = centred / deviation | centred * inverse | centred * factor | centred * gain / deviation
DISTRIBUTED = x * factor + (bias - mean * factor)
"""As TensorFlow spells it."""


class RecomposeNorm(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.MulOp | nn.DivOp | nn.AddOp, rewriter: PatternRewriter) -> None:
        found = (DISTRIBUTED if isinstance(op, nn.AddOp) else NORMALIZED).match(op)
        if not found or not is_float(op.result) or shape_of(op) != shape_of(found[x]):
            return
        axes, (shape, dtype) = found.op(mean).axes, info(found[x])
        if len(axes) != 1 or found.op(variance).axes != axes or not isinstance(size := shape[axes[0]], int):
            return
        ones, zeros = (np.broadcast_to(dtype.type(value), size) for value in (1, 0))
        norm = nn.LayerNormOp(build.move_axis(found[x], axes[0], -1), ones, zeros, epsilon=found.number(epsilon))
        result = build.move_axis(norm, -1, axes[0])
        for kind, operand in ((nn.MulOp, gain), (nn.AddOp, bias)):
            result = kind(result, found[operand]) if operand in found else result
        replace(rewriter, op, result)


@dataclass(frozen=True)
class RecomposeLayerNorm(ModulePass):
    """Recognize layer norm."""

    name = "recompose-layer-norm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, RecomposeNorm())
