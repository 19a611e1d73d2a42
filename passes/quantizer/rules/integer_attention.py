"""Attention as two integer matmuls.

Without floats, scores stay in 32 bits until each row's maximum is gone, so 8 bits need only cover the reach of the
exponential. The weights are divided by their sum after the product. Both are more accurate than an 8-bit softmax.
"""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ....dialects import nn, quant
from ....dialects.base import Operand
from ....dialects.nn import build
from ....dialects.nn.build import array_of
from ....dialects.tensors import Array, info
from ..config import QConfig
from ..grids import Grid, Integer, rescaled
from ..marks import is_float
from .arithmetic import evaluate_chain
from .registry import rule_for
from .storing import exact, store

SCORES = Grid(np.asarray(1 / 24, np.float32), np.zeros((), np.int32), -(2**24), 2**24, np.dtype("int32"))
FRACTION_BITS = 7


def _heads(op: nn.AttentionOp, x: Integer) -> SSAValue:
    return build.transpose(build.reshape(x.value, (*info(x.value).shape[:2], op.heads, -1)), (0, 2, 1, 3))


def _merged(op: nn.AttentionOp, heads: Operand) -> SSAValue:
    return build.reshape(build.transpose(heads, (0, 2, 1, 3)), info(op.result).shape)


def _products(op: nn.AttentionOp, query: Integer, key: Integer) -> Operand:
    return quant.QMatmulOp(_heads(op, query), _heads(op, key), np.int8(0), transpose_rhs=True)


def _dither(op: nn.AttentionOp, dtype: str) -> SSAValue:
    keys = info(op.key).shape[1]
    return build.cast(build.narrow(quant.QAttentionOp.dither(keys), 0, 0, keys), dtype)


def attention_by_matmuls(op: nn.AttentionOp, query: Integer, key: Integer, value: Integer, scales: Array) -> SSAValue:
    """What `quant.qattention` gives, from two integer matmuls with float steps between them."""
    one = np.float32(1)
    scores = nn.MulOp(quant.DequantizeOp(_products(op, query, key), one, np.int32(0)), scales.reshape(-1, 1, 1))
    if op.mask:  # finite, so that a row that is all hidden gives no NaN
        scores = nn.AddOp(scores, nn.ClipOp(build.cast(op.mask, np.float32), min=-1e30))
    weights = nn.MulOp(nn.ExpOp(nn.SubOp(scores, build.reduce(scores, "max", [3], keepdims=True))), 255 * one)
    nudge = nn.DivOp(nn.SubOp(_dither(op, "float32"), 63.5 * one), 2**FRACTION_BITS * one)
    steps = quant.QuantizeOp(nn.AddOp(weights, nudge), one, np.int8(-128), dtype="int8", ties="even")
    mixed = quant.DequantizeOp(quant.QMatmulOp(steps, _heads(op, value), np.int8(-128)), one, np.int32(0))
    return _merged(op, nn.DivOp(mixed, build.reduce(weights, "sum", [3], keepdims=True)))


def integer_attention(
    op: nn.AttentionOp, query: Integer, key: Integer, value: Integer, scales: Array, config: QConfig
) -> Integer:
    scores = rescaled(exact(_products(op, query, key), scales.reshape(-1, 1, 1)), SCORES, config)
    if op.mask:
        scores = nn.AddOp(scores, _integer_mask(op.mask, config))
    below = nn.SubOp(build.reduce(scores, "max", [3], keepdims=True), scores)
    index = build.cast(nn.ClipOp(below, max=255), np.uint8)
    table = np.rint(255 * 2**FRACTION_BITS * np.exp(-SCORES.scale * np.arange(256.0)))
    table[-1] = 0  # where masked keys land
    fine = quant.LookupOp(index, table.astype(np.int32))
    weights = build.cast(nn.ShiftRightOp(nn.AddOp(fine, _dither(op, "int32")), np.int32(FRACTION_BITS)), np.uint8)
    total = build.reduce(fine, "sum", [3], keepdims=True)
    keys = info(op.key).shape[1]
    mixed = quant.QMatmulOp(
        weights, _heads(op, value), np.uint8(0), dtype="int32" if isinstance(keys, int) else "int64"
    )
    inverse = nn.DivOp(np.int64(2 ** (32 + 2 * FRACTION_BITS)), build.cast(total, np.int64))
    scaled = nn.AddOp(nn.MulOp(build.cast(mixed, np.int64), inverse), np.int64(2**31))
    result = _merged(op, build.cast(nn.ShiftRightOp(scaled, np.int64(32)), np.int32))
    zero = value.zero.astype(np.int32) << FRACTION_BITS
    return Integer(result, np.asarray(value.scale / 2**FRACTION_BITS), np.asarray(zero))


def _integer_mask(mask: SSAValue, config: QConfig) -> Any:
    """The mask in steps of the scores. One that is computed from small integers or flags becomes a table of them."""
    moves: list[Any] = []
    functions: list[Any] = []
    source = mask
    while is_float(source):
        op: Any = source.owner
        variables = {x for x in getattr(op, "operands", ()) if (a := array_of(x)) is None or a.size > 1}
        if isinstance(op, nn.AddOp) and len(variables) == 2 and not functions:
            return _moved(nn.AddOp(*(_integer_mask(part, config) for part in op.operands)), moves, mask)
        if isinstance(op, nn.ElementwiseOp) and len(variables) == 1:
            functions.append(op)
            source = variables.pop()
        elif rule_for(op).carries(op):
            moves.append(op)
            source = op.operands[0]
        else:
            return store(mask, SCORES, config)
    table = SCORES.rounded(np.nan_to_num(evaluate_chain(functions[::-1], source, np.arange(-128, 128))))
    narrow = source if info(source).dtype.kind == "b" else nn.ClipOp(source, min=-128, max=127)
    return _moved(quant.LookupOp(build.cast(narrow, np.int8), table), moves, mask)


def _moved(value: Any, moves: list[Any], mask: SSAValue) -> Any:
    for op in reversed(moves):
        value = op.rebuilt(build.reshape(value, info(op.operands[0]).shape), *op.operands[1:])
    return build.reshape(value, info(mask).shape)
