"""xDSL's pattern rewriting, made to keep source names and to let users' errors through."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriterListener,
    PatternRewriteWalker,
    RewritePattern,
)

from ...dialects import graph
from ...dialects.base import Operand, as_value
from ...dialects.names import add_names, read_location


def replace(rewriter: PatternRewriter, op: Operation, value: Operand) -> None:
    """Put `value`, and all the new ops that compute it, in the place of `op`."""
    value = as_value(value)
    new_ops = graph.detached_ops([value])
    for new_op in new_ops:
        add_names(new_op.results[0], (), read_location(op)[1])
    rewriter.replace(op, new_ops, [value])


def rewrite(module: ModuleOp, *patterns: RewritePattern) -> None:
    """Apply the patterns until none fits. Ops that nothing uses any more are removed along the way."""
    listener = PatternRewriterListener(operation_replacement_handler=[_inherit_names])
    try:
        PatternRewriteWalker(_FirstThatFits(patterns), listener=listener, post_walk_func=_sweep).rewrite_module(module)
    except _Escape as escape:
        raise escape.args[0] from None


def _sweep(region: Region, listener: PatternRewriterListener) -> bool:
    """The walker takes a whole walk for each op of a dead chain whose ops use their operand twice."""
    for function in region.ops:
        if isinstance(function, FuncOp):
            graph.remove_dead_ops(function)
    return False


class _Escape(BaseException):
    """Carries an error past the walker, which would print the whole module, weights and all, into it."""


@dataclass
class _FirstThatFits(RewritePattern):
    patterns: Sequence[RewritePattern]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if op.results and all(result.first_use is None for result in op.results):
            rewriter.erase(op)
            return
        try:
            for pattern in self.patterns:
                pattern.match_and_rewrite(op, rewriter)
                if rewriter.has_done_action:
                    return
        except Exception as error:
            raise _Escape(error) from None


def _inherit_names(op: Operation, new_results: Sequence[SSAValue | None]) -> None:
    if len(new_results) == 1 and new_results[0] is not None:
        add_names(new_results[0], *read_location(op))
