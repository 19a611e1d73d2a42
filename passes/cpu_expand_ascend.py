"""Spell Ascend's layers in the integer layers that have native kernels, with the same bits.

    ascend_conv(x, w, words, b)  ->  requantize(qconv(x, w, z, b + z sum(w)), scale(words), offset(words))

A grouped matmul becomes one matmul for each group. If its group list is not constant, it stays as it is.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ..backends.reference.ascend import FLOAT16_MAX, group_rows
from ..dialects import nn, quant
from ..dialects.base import Operand
from ..dialects.nn import build
from ..dialects.quant.words import OFFSET_BITS, OFFSET_RANGE, OFFSET_SHIFT, SCALE_UNIT, unpack
from ..dialects.tensors import info
from .ascend.layers import channel_axis, geometry, shifted_bias
from .rewriting import replace, rewrite


class ExpandLayer(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: quant.AscendConvOp | quant.AscendMatmulOp, rewriter: PatternRewriter) -> None:
        x, weight = op.operands[:2]
        if isinstance(op, quant.AscendConvOp):
            bias = shifted_bias(op, weight, op.bias, op.input_zero_point)
            sums = quant.QConvOp(x, weight, np.int8(op.input_zero_point), bias, **geometry(op, quant.QConvOp))
        elif op.bias and info(op.bias).rank > 1:
            sums = nn.AddOp(quant.QMatmulOp(x, weight, np.int8(0), transpose_rhs=op.transpose_rhs), op.bias)
        else:
            sums = quant.QMatmulOp(x, weight, np.int8(0), op.bias, transpose_rhs=op.transpose_rhs)
        scale, offset = (build.along(part, channel_axis(op), info(op.result).rank) for part in _unpacked(op.words))
        replace(rewriter, op, _scaled(op, sums, scale, offset))


def _unpacked(words: SSAValue) -> tuple[Operand, Operand]:
    if (array := build.array_of(words)) is not None:
        scale, offset = unpack(array)
        return scale, offset[..., 0].reshape(()) if (offset == offset.flat[0]).all() else offset
    # No op reads bits as a float, but there are only 2^19 scales.
    scales = unpack(np.arange(0, 2**32, SCALE_UNIT, dtype=np.uint64))[0]
    index = nn.ShiftRightOp(build.cast(words, np.uint32), np.uint32(SCALE_UNIT.bit_length() - 1))
    top = nn.ShiftLeftOp(build.cast(words, np.int64), np.int64(64 - OFFSET_SHIFT - OFFSET_BITS))
    offset = build.cast(nn.ShiftRightOp(top, np.int64(64 - OFFSET_BITS)), np.int32)
    return nn.TakeOp(scales, build.cast(index, np.int32), axis=0, mode="clip"), offset


def _scaled(op: quant.PackedOp, sums: Operand, scale: SSAValue, offset: SSAValue) -> Operand:
    zero, one = np.int32(0), np.float32(1)
    if op.dtype == np.float16:
        return build.cast(nn.ClipOp(quant.DequantizeOp(sums, scale, zero), min=-FLOAT16_MAX, max=FLOAT16_MAX), op.dtype)
    rounding: dict[str, Any] = {"arithmetic": "float32", "ties": "even"}
    # With an offset that fits int8, the second saturation hides the first.
    if (offsets := build.array_of(offset)) is not None and (offsets.astype(np.int8) == offsets).all():
        return quant.RequantizeOp(sums, scale, zero, one, offset, dtype=op.dtype, **rounding)
    low, high = OFFSET_RANGE
    steps = quant.RequantizeOp(sums, scale, zero, one, zero, dtype=np.int16, min=low, max=high, **rounding)
    return build.cast(nn.ClipOp(nn.AddOp(steps, build.cast(offset, np.int16)), min=-128, max=127), op.dtype)


class SplitGroups(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: quant.AscendGroupedMatmulOp, rewriter: PatternRewriter) -> None:
        if (ends := build.array_of(op.ends)) is None or not info(op.result).is_static:
            return
        parts = []
        for group, (start, stop) in enumerate(group_rows(op, ends)):
            if start < stop:
                weight, words, bias = (value and _entry(value, group) for value in (op.rhs, op.words, op.bias))
                rows = build.narrow(op.lhs, 0, start, stop - start)
                parts.append(quant.AscendMatmulOp(rows, weight, words, bias, **op.param_values()))
        if parts:
            replace(rewriter, op, build.concat(parts, 0))


def _entry(value: SSAValue, group: int) -> SSAValue:
    """value[group], with at least one axis."""
    shape = info(value).sizes[1:] or (1,)
    if (array := build.array_of(value)) is not None:
        return build.constant(array[group].reshape(shape))
    return build.reshape(build.narrow(value, 0, group, 1), shape)


@dataclass(frozen=True)
class CpuExpandAscend(ModulePass):
    name = "cpu-expand-ascend"
    PROMISE: ClassVar[str] = "exact"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, SplitGroups(), ExpandLayer())
