"""Ascend's packed requantization words, and the layers that consume them."""

from itertools import pairwise

import numpy as np

from ...dialects import quant
from ...dialects.names import error_at
from ...dialects.quant.words import OFFSET_RANGE, UnpackableError, pack, unpack
from ...dialects.tensors import Array, info
from .interpreter import define
from .products import multiply
from .windows import channels_first, convolve

FLOAT16_MAX = float(np.finfo(np.float16).max)


@define(quant.TransQuantParamOp)
def _trans_quant_param(op: quant.TransQuantParamOp, scale: Array, offset: Array | None = None) -> Array:
    try:
        return pack(scale, offset, op.round_mode).reshape(info(op.result).sizes)
    except UnpackableError as error:
        raise error_at(op, str(error)) from None


def _scaled(op: quant.PackedOp, sums: Array, words: Array) -> Array:
    scale, offset = unpack(words)
    real = sums.astype(np.int32).astype(np.float32) * scale
    if op.dtype == np.float16:
        return np.clip(real, -FLOAT16_MAX, FLOAT16_MAX)
    return np.clip(np.fmin(np.fmax(np.rint(real), OFFSET_RANGE[0]), OFFSET_RANGE[1]) + offset, -128, 127)


@define(quant.AscendMatmulOp)
def _matmul(op: quant.AscendMatmulOp, lhs: Array, rhs: Array, words: Array, bias: Array | None = None) -> Array:
    return _scaled(op, multiply(op, lhs, rhs, bias), words)


def group_rows(op: quant.AscendGroupedMatmulOp, ends: Array) -> list[tuple[int, int]]:
    """The first row of each group, and the one after its last."""
    rows, spans = info(op.lhs).shape[0], list(pairwise([0, *ends.tolist()]))
    if any(start > stop for start, stop in spans) or ends[-1:].sum() != rows:
        raise error_at(op, f"the group list {ends.tolist()} must not fall, and must finish at the {rows} rows")
    return spans


@define(quant.AscendGroupedMatmulOp)
def _grouped_matmul(
    op: quant.AscendGroupedMatmulOp, lhs: Array, rhs: Array, ends: Array, words: Array, bias: Array | None = None
) -> Array:
    result = np.empty(info(op.result).sizes, op.dtype)
    for group, (start, stop) in enumerate(group_rows(op, ends)):
        sums = multiply(op, lhs[start:stop], rhs[group], None if bias is None else bias[group])
        result[start:stop] = _scaled(op, sums, words[group, ...])
    return result


@define(quant.AscendConvOp)
def _conv(op: quant.AscendConvOp, x: Array, weight: Array, words: Array, bias: Array | None = None) -> Array:
    # Padding with z is padding x - z with 0, and adding z times each filter's sum.
    zero, filter_sums = op.input_zero_point, weight.reshape(len(weight), -1).sum(1, np.int64)
    added = zero * filter_sums + (0 if bias is None else bias)
    sums = convolve(op, channels_first(op, x).astype(np.int64) - zero, weight, added)
    return _scaled(op, sums, words if op.channels_last else words.reshape(-1, *[1] * (x.ndim - 2)))
