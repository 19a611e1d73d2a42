"""Turn batch norm into a product and a sum, and fold those into the layer before it, if there is one.

batch_norm(conv(x, w))  ->  conv(x, w * s, t),  with s = scale / sqrt(variance + epsilon), t = bias - mean * s
"""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..dialects import nn
from ..dialects.nn.build import array_of, shape_of
from ..dialects.tensors import info
from .fold_affine import FoldFactor, FoldOffset
from .rewriting import replace, rewrite
from .simplifying.weights import derived


class ExpandBatchNorm(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.BatchNormOp, rewriter: PatternRewriter) -> None:
        vectors = [array.astype(np.float64) for vector in op.operands[1:] if (array := array_of(vector)) is not None]
        if len(vectors) < 4:
            return
        scale, bias, mean, variance = vectors
        shape, dtype = (-1, *[1] * (len(shape_of(op)) - 1 - op.axis)), info(op.result).dtype
        with np.errstate(all="ignore"):
            factor = scale / np.sqrt(variance + op.epsilon)
            factor, offset = (vector.astype(dtype).reshape(shape) for vector in (factor, bias - mean * factor))
        replace(rewriter, op, nn.AddOp(nn.MulOp(op.input, derived(factor, op.scale)), derived(offset, op.bias)))


@dataclass(frozen=True)
class FoldBatchNorm(ModulePass):
    """Fold batch norm into the layer before it, or make it a product and a sum."""

    name = "fold-batch-norm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, ExpandBatchNorm(), FoldFactor(), FoldOffset())
