"""Compute at compile time what depends on constants alone.

    transpose(constant "w")  ->  constant "w"

Views of a weight share its memory, and a splat stays one element. Ops that say how a weight is quantized are kept.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..backends import reference
from ..dialects import nn
from ..dialects.base import TensorOp
from ..dialects.dims import Expr
from ..dialects.names import add_names, names_of
from ..dialects.nn import build
from ..dialects.nn.build import array_of
from ..dialects.tensors import Array, info
from .rewriting import replace, rewrite
from .simplifying.weights import compact

KEPT = ("nn.constant", "quant.simulated_quantize", "quant.dequantize", "quant.trans_quant_param")
FREE_GROWTH = 2**22
"""A result may have this many elements more than its operands store."""


class FoldConstant(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: TensorOp, rewriter: PatternRewriter) -> None:
        if op.name in KEPT or not reference.is_defined(op):
            return
        arrays = [array for operand in op.operands if (array := array_of(operand)) is not None]
        if len(arrays) < len(op.operands) or not _is_static(op):
            return
        if (result := _evaluate(op, arrays)) is None:
            return
        folded = build.constant(result)
        sizes = [array.size for array in arrays]
        if max(sizes, default=0) > 1:
            add_names(folded, names_of(op.operands[sizes.index(max(sizes))])[:1])
        replace(rewriter, op, folded)


def _is_static(op: TensorOp) -> bool:
    lists = [value for value in op.param_values().values() if isinstance(value, tuple)]
    return info(op.result).is_static and not any(isinstance(item, Expr) for items in lists for item in items)


def _evaluate(op: TensorOp, arrays: Sequence[Array]) -> Array | None:
    """The op's result, unless that would take far more memory than its operands."""
    shape, stored = info(op.result).sizes, [compact(array) for array in arrays]
    limit = sum(array.size for array in stored) + FREE_GROWTH
    if isinstance(op, nn.TransposeOp | nn.BroadcastOp | nn.SliceOp):
        return reference.evaluate(op, arrays)
    if isinstance(op, nn.ReshapeOp):
        try:
            return np.reshape(arrays[0], shape, copy=None if math.prod(shape) <= limit else False)
        except ValueError:
            return None
    if isinstance(op, nn.ElementwiseOp) and op.dialect_name() == "nn":
        small = op.rebuilt(*stored)
        fits = math.prod(info(small.result).sizes) <= limit
        return np.broadcast_to(reference.evaluate(small, stored), shape) if fits else None
    return reference.evaluate(op, arrays) if math.prod(shape) <= limit else None


@dataclass(frozen=True)
class FoldConstants(ModulePass):
    """Replace each op whose operands are all constants by its result."""

    name = "fold-constants"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, FoldConstant())
