"""Fuse dequantize, softmax and quantize into `quant.qsoftmax`.

    quantize(softmax(dequantize(x)))                        ->  qsoftmax(x)
    cast(clip(round(softmax(cast(x) * a) * b)))             ->  qsoftmax(x), as Relay spells it
    quantize(softmax(where(mask, dequantize(x), -inf)))     ->  qsoftmax(x, mask)

Reshapes and transposes in between move to the integers. A narrower clip becomes the op's own range, and a float
value that has other users stays for them.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..dialects import graph, nn, quant
from ..dialects.nn import build
from ..dialects.tensors import Array, DType, info
from .rewriting import replace, rewrite
from .rewriting.matching import Match, Pattern, constant, is_op, maybe, through, wildcard

VIEWS = nn.ReshapeOp, nn.TransposeOp


def _is_byte(value: SSAValue) -> bool:
    return info(value).dtype in (np.int8, np.uint8)


def _is_scale(array: Array) -> bool:
    return array.size == 1 and 0 < array.item() < math.inf


def _widened(inner: Pattern) -> Pattern:
    """Behind marks and a cast that changes no whole number."""
    cast = is_op(
        nn.CastOp, through(inner, quant.MarkOp), where=lambda op: op.dtype.kind != "u" and op.dtype.itemsize > 2
    )
    return through(cast | inner, quant.MarkOp)


INPUT, INPUT_SCALE, MASK = wildcard().where(_is_byte), constant(_is_scale), wildcard()
# The input's zero point cancels, as long as there is only one.
ANY_ZERO = wildcard().where(lambda value: set(info(value).shape) <= {1})
WIDE_INPUT = _widened(INPUT).where(lambda value: not _is_byte(value))
DEQUANTIZED = (
    is_op(quant.DequantizeOp, _widened(INPUT), INPUT_SCALE, ANY_ZERO)
    | _widened(WIDE_INPUT - ANY_ZERO | WIDE_INPUT) * INPUT_SCALE
).where(lambda value: info(value).dtype.kind == "f")
SCORES = through(DEQUANTIZED, quant.MarkOp, *VIEWS)
HIDDEN = is_op(nn.WhereOp, MASK, -math.inf, SCORES)
SOFTMAX = is_op(nn.SoftmaxOp, through(is_op(nn.WhereOp, MASK, SCORES, -math.inf) | HIDDEN, quant.MarkOp) | SCORES)
PROBABILITIES = through(SOFTMAX, quant.MarkOp, *VIEWS)

SCALE, INVERSE_SCALE = constant(_is_scale), constant(_is_scale)
ZERO = constant(lambda array: array.size == 1 and float(array.item()).is_integer())
QUANTIZED = is_op(quant.QuantizeOp, PROBABILITIES, SCALE, ZERO)
STEPS = PROBABILITIES * INVERSE_SCALE | PROBABILITIES / SCALE
ROUNDED = _widened(is_op(nn.RoundOp, STEPS))
SHIFTED = _widened(is_op(nn.RoundOp, STEPS + ZERO) | maybe(nn.AddOp, ROUNDED, ZERO))
CLIP = is_op(nn.ClipOp, SHIFTED)
SPELLED_OUT = is_op(nn.CastOp, _widened(CLIP) | SHIFTED)


class FuseSoftmax(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: quant.QuantizeOp | nn.CastOp, rewriter: PatternRewriter) -> None:
        if not _is_byte(op.result) or not (found := (QUANTIZED | SPELLED_OUT).match(op)):
            return
        if not (mapping := _output_mapping(found, op.dtype)) or not _nothing_broadcasts(found, op.result):
            return
        mask = nn.NotOp(found[MASK]) if HIDDEN in found else found.get(MASK)
        scores = _same_views(found[INPUT], found[DEQUANTIZED], found[SCORES])
        axis, input_scale = found.op(SOFTMAX).axis, found.number(INPUT_SCALE)
        fused = quant.QSoftmaxOp(scores, mask, axis=axis, input_scale=input_scale, dtype=op.dtype, **mapping)
        result = _same_views(fused.result, found[SOFTMAX], found[PROBABILITIES])
        marks = [user for user in graph.users(op.result) if isinstance(user, quant.StopFusionOp)]
        for replaced in (op, *marks):
            replace(rewriter, replaced, result)


def _output_mapping(found: Match, dtype: DType) -> dict[str, Any] | None:
    """None if the result would wrap, where `qsoftmax` saturates."""
    scale = found.number(SCALE) or 1 / found.number(INVERSE_SCALE)
    zero, whole = int(found.number(ZERO, 0)), np.iinfo(dtype)
    if QUANTIZED in found:
        low, high = found.op(QUANTIZED).bounds
    else:
        low, high = found.op(CLIP).bounds if CLIP in found else (-math.inf, math.inf)
        if low > min(high, whole.max) or high < whole.min or min(high, zero + 1 / scale) >= whole.max + 0.5:
            return None
    if not whole.min <= zero <= whole.max:
        return None
    # No probability falls below the zero point, so a bound there clips nothing.
    bounds = {"min": int(low) if low > zero else None, "max": int(high) if high < whole.max else None}
    return {"scale": scale, "zero_point": zero, **bounds}


def _nothing_broadcasts(found: Match, result: SSAValue) -> bool:
    pairs = (found[INPUT], found[DEQUANTIZED]), (found[SCORES], found[SOFTMAX]), (found[PROBABILITIES], result)
    return all(build.shape_of(before) == build.shape_of(after) for before, after in pairs)


def _same_views(value: SSAValue, first: SSAValue, last: SSAValue) -> SSAValue:
    """`value`, through the reshapes and transposes that lead from `first` to `last`."""
    views = []
    while last is not first and isinstance(op := last.owner, (quant.MarkOp, *VIEWS)):
        views += [op] if isinstance(op, VIEWS) else []
        last = op.input
    for view in reversed(views):
        value = view.rebuilt(value).result
    return value


@dataclass(frozen=True)
class QuantFuseSoftmax(ModulePass):
    name = "quant-fuse-softmax"
    PROMISE: ClassVar[str] = "step"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, FuseSoftmax())
