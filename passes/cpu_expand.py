"""Spell every op in the few that have native kernels, with the same bits wherever the op defines them.

requantize(x, s, 0, t, z)  ->  cpu.saturate(cast(x) * (s / t), z)
softmax(x)                 ->  exp(x - max(x)) * (1 / sum(...))
"""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..dialects.base import TensorOp
from ..dialects.tensors import info
from .expanding import EXPANSIONS
from .fold_constants import FoldConstant
from .rewriting import replace, rewrite


class Expand(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: TensorOp, rewriter: PatternRewriter) -> None:
        if type(op) not in EXPANSIONS:
            return
        tensors = [info(value) for value in (*op.operands, op.result)]
        if not all(tensor.is_static and math.prod(tensor.sizes) for tensor in tensors):
            return
        if (value := EXPANSIONS[type(op)](op, *op.operands)) is not None:
            replace(rewriter, op, value)


@dataclass(frozen=True)
class CpuExpand(ModulePass):
    """Expand quantized conversions, norms, pools and the like into elementwise steps, reductions and gathers."""

    name = "cpu-expand"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, FoldConstant(), Expand())
