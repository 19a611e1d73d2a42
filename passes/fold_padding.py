"""Fold a border of zeros into the conv that reads it.

conv(pad(x, 0))  ->  conv(x) {padding}
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..dialects import nn
from .rewriting import replace, rewrite
from .simplifying.scalars import (
    number,
)


class FoldPad(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.ConvOp, rewriter: PatternRewriter) -> None:
        if not isinstance(pad := op.input.owner, nn.PadOp) or pad.mode != "constant" or number(pad.value) != 0:
            return
        rank = len(pad.padding) // 2
        (*outer_before, before), (*outer_after, after) = op.split(pad.padding[:rank]), op.split(pad.padding[rank:])
        if any((*outer_before, *outer_after)):
            return
        widths = zip((*before, *after), op.padding or (0,) * 2 * len(before), strict=True)
        replace(rewriter, op, op.rebuilt(pad.input, *op.operands[1:], padding=[extra + own for extra, own in widths]))


@dataclass(frozen=True)
class FoldPadding(ModulePass):
    """Fold zero padding into convs."""

    name = "fold-padding"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, FoldPad())
