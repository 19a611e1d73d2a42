"""Turn activations that a frontend spelled out into single ops.

    x * (0.5 + 0.5 * erf(x / sqrt 2))  ->  gelu(x)         x * sigmoid(x)           ->  silu(x)
    min(max(x, 0), 6)                  ->  clip(x, 0, 6)   x * clip(x + 3, 0, 6) / 6  ->  hard_swish(x)

Each is x times a gate. The arithmetic around the gate is read as algebra, so its order does not matter.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..dialects import nn
from ..dialects.base import TensorOp
from ..dialects.nn import build
from ..dialects.nn.build import shape_of
from .rewriting import replace, rewrite
from .rewriting.matching import is_op, wildcard
from .simplifying.scalars import (
    affine_forms,
    affine_step,
    are_close,
    fills,
    is_float,
    multiples,
    number,
    polynomial,
)


class Gate(NamedTuple):
    """x times `function(argument(x))`, stretched from [low, high] to [0, 1], is `activation(x)`."""

    argument: Sequence[float]
    """Coefficients, from the constant on."""
    low: float
    high: float
    activation: Callable[[SSAValue], TensorOp]


def _gate(op: nn.UnaryOp) -> Gate | None:
    match op:
        case nn.ErfOp():
            return Gate((0, math.sqrt(0.5)), -1, 1, nn.GeluOp)
        case nn.TanhOp():
            root = math.sqrt(2 / math.pi)
            return Gate((0, root, 0, 0.044715 * root), -1, 1, lambda x: nn.GeluOp(x, approximate=True))
        case nn.SigmoidOp():
            return Gate((0, 1), 0, 1, nn.SiluOp)
        case nn.ClipOp() if 0 < op.max - op.min < math.inf:
            return Gate(((op.min + op.max) / 2, (op.max - op.min) / 6), op.min, op.max, nn.HardSwishOp)
    return None


def _gated(linear: SSAValue, gating: SSAValue) -> tuple[SSAValue, Gate, float] | None:
    """x, a gate and a factor such that linear * gating = factor * gate.activation(x)."""
    *_, form = affine_forms(gating)
    if not isinstance(op := form.input.owner, nn.UnaryOp) or (gate := _gate(op)) is None:
        return None
    if not are_close([form.offset], [-form.factor * gate.low]):
        return None
    for x, factor, _ in multiples(linear):
        argument = polynomial(op.input, x)
        if argument is not None and are_close(list(argument.coef), gate.argument):
            return x, gate, factor * form.factor * (gate.high - gate.low)
    return None


class RecomposeGated(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.MulOp | nn.DivOp, rewriter: PatternRewriter) -> None:
        *_, outer = multiples(op.result)
        if not isinstance(core := outer.input.owner, nn.MulOp) or not is_float(op.result):
            return
        if (found := _gated(core.lhs, core.rhs) or _gated(core.rhs, core.lhs)) is None:
            return
        x, gate, factor = found
        # Until the factor is 1, the rest of it may follow in later ops.
        if are_close([factor * outer.factor], [1]):
            replace(rewriter, op, gate.activation(x))


class RecomposeSigmoid(RewritePattern):
    """y / (1 + exp(-x)) -> y * sigmoid(x)"""

    y, negated = wildcard(), wildcard()
    QUOTIENT = y / (1 + is_op(nn.ExpOp, negated))

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if not (found := self.QUOTIENT.match(op)):
            return
        step = affine_step(found[self.negated].owner)
        if step and (step.factor, step.offset) == (-1, 0):
            product = nn.MulOp(found[self.y], nn.SigmoidOp(step.input))
            replace(rewriter, op, build.broadcast_to(product, shape_of(op)))


class BoundAsClip(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.MaxOp | nn.MinOp, rewriter: PatternRewriter) -> None:
        for x, other in (op.operands, op.operands[::-1]):
            bound = number(other)
            if bound is not None and math.isfinite(bound) and is_float(x) and fills(x, op.result):
                return replace(rewriter, op, nn.ClipOp(x, **{"min" if isinstance(op, nn.MaxOp) else "max": bound}))


def _bounds(op: nn.ClipOp | nn.ReluOp) -> tuple[float, float]:
    return op.bounds if isinstance(op, nn.ClipOp) else (0, math.inf)


class MergeClips(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: nn.ClipOp | nn.ReluOp, rewriter: PatternRewriter) -> None:
        if not is_float(op.result):
            return
        low, high = _bounds(op)
        if isinstance(inner := op.input.owner, nn.ClipOp | nn.ReluOp):
            low, high = (min(max(bound, low), high) for bound in _bounds(inner))
            replace(rewriter, op, nn.ClipOp(inner.input, min=low, max=high))
        elif isinstance(op, nn.ClipOp) and (low, high) == (0, math.inf):
            replace(rewriter, op, nn.ReluOp(op.input))


@dataclass(frozen=True)
class RecomposeActivations(ModulePass):
    """Recognize GELU, SiLU, hard-swish, sigmoid, ReLU and clip."""

    name = "recompose-activations"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, BoundAsClip(), MergeClips(), RecomposeSigmoid(), RecomposeGated())
