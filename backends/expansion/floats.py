"""Activations, rounding, normalization and attention."""

import math
from collections.abc import Callable

import numpy as np

from ...dialects import nn
from ...dialects.nn import build
from .driver import expands
from .terms import Term

_FUNCTIONS: dict[str, Callable[[Term], Term]] = {
    "log1p": lambda x: (x + 1).apply(nn.LogOp),
    "expm1": lambda x: x.apply(nn.ExpOp) - 1,
    "log2": lambda x: x.apply(nn.LogOp) / math.log(2),
    "log10": lambda x: x.apply(nn.LogOp) / math.log(10),
}


@expands(nn.MathOp)
def _math(op: nn.MathOp, x: Term) -> Term | None:
    """In float64, so that a small x is not lost beside 1."""
    return _FUNCTIONS[op.function](x.cast(np.float64)).cast(x.dtype) if op.function in _FUNCTIONS else None


@expands(nn.SiluOp)
def _silu(op: nn.SiluOp, x: Term) -> Term:
    return x * x.apply(nn.SigmoidOp)


@expands(nn.HardSwishOp)
def _hard_swish(op: nn.HardSwishOp, x: Term) -> Term:
    return x * (x * (1 / 6) + 0.5).apply(nn.ClipOp, min=0, max=1)


@expands(nn.SoftplusOp)
def _softplus(op: nn.SoftplusOp, x: Term) -> Term:
    return x.maximum(0) + x.apply(nn.AbsOp).apply(nn.NegOp).apply(nn.ExpOp).apply(nn.MathOp, function="log1p")


@expands(nn.GeluOp)
def _gelu(op: nn.GeluOp, x: Term) -> Term:
    if op.approximate:
        return x * 0.5 * (((x + x * 0.044715 * x * x) * math.sqrt(2 / math.pi)).apply(nn.TanhOp) + 1)
    return x * 0.5 * ((x * math.sqrt(0.5)).apply(nn.ErfOp) + 1)


@expands(nn.ClipOp)
def _clip(op: nn.ClipOp, x: Term) -> Term:
    low, high = op.bounds
    x = x.maximum(low) if op.min > -math.inf else x
    return x.minimum(high) if op.max < math.inf else x


def rounded(x: Term, ties: str) -> Term:
    if ties != "up":
        return x.apply(nn.RoundOp, ties=ties)
    whole = x.apply(nn.FloorOp)
    return (whole + 1).where(x - whole >= 0.5, whole)


@expands(nn.RoundOp)
def _round(op: nn.RoundOp, x: Term) -> Term:
    if op.ties == "away":
        return rounded(x.apply(nn.AbsOp), "up") * x.apply(nn.SignOp)
    nearest = rounded(x, "away")
    return (rounded(x * 0.5, "away") * 2).where((x - nearest).apply(nn.AbsOp).equals(0.5), nearest)


@expands(nn.BatchNormOp)
def _batch_norm(op: nn.BatchNormOp, x: Term, *vectors: Term) -> Term:
    scale, bias, mean, variance = (vector.apply(build.along, op.axis, len(x.shape)) for vector in vectors)
    return (x - mean) / (variance + op.epsilon).apply(nn.SqrtOp) * scale + bias


def split_heads(x: Term, heads: int) -> Term:
    return x.apply(build.reshape, [*x.shape[:2], heads, x.shape[2] // heads]).apply(build.move_axis, 2, 1)


def merge_heads(x: Term) -> Term:
    batch, heads, tokens, width = x.shape
    return x.apply(build.move_axis, 1, 2).apply(build.reshape, [batch, tokens, heads * width])


@expands(nn.AttentionOp)
def _attention(op: nn.AttentionOp, query: Term, key: Term, value: Term, mask: Term | None = None) -> Term:
    query, key, value = (split_heads(x, op.heads) for x in (query, key, value))
    scores = query.apply(nn.MatmulOp, key, transpose_rhs=True) * op.scale
    scores = scores if mask is None else scores + mask
    weights = scores.apply(nn.SoftmaxOp, axis=3)
    if mask is not None:
        weights = weights.where((scores > -math.inf).reduce("max", 3), 0)
    return merge_heads(weights.apply(nn.MatmulOp, value))
