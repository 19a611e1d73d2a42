"""Spell fixed-point rescaling as Relay's quantizer does.

    requantize(x)  ->  cast(clip(fixed_point_multiply(cast(x))))

A ratio of scales that is a power of two becomes a shift. Ops with a scale for each channel stay as they are.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ..backends.reference.fixed_point import multiplier_and_shift
from ..dialects import graph, nn, quant
from ..dialects.base import Operand, as_value
from ..dialects.nn.build import array_of, cast, like
from ..dialects.tensors import info
from .quantizer.base import QuantizerPass
from .quantizer.config import QConfig
from .quantizer.marks import tensor_ops


def _scaled(x: Operand, ratio: float, ties: str, config: QConfig) -> Operand:
    multiplier, shift = map(int, multiplier_and_shift(ratio))
    if multiplier != 2**30 or ties != "up" or shift < -60:
        return quant.FixedPointMultiplyOp(x, multiplier=multiplier, shift=shift, ties=ties)
    if shift >= 1:
        return nn.ShiftLeftOp(x, like(shift - 1, x)) if shift > 1 else x
    return nn.ShiftRightOp(nn.AddOp(x, like(2**-shift, x)) if config.round_for_shift else x, like(1 - shift, x))


def _centred(x: SSAValue, zero: float) -> Operand:
    wide = cast(x, np.int64)
    return nn.SubOp(wide, like(zero, wide)) if zero else wide


def _lowered(op: quant.RequantizeOp | quant.QAddOp, config: QConfig) -> Operand | None:
    sides = [op.operands[start : start + 3] for start in range(0, len(op.operands) - 2, 3)]
    arrays = [array_of(x) for x in (*(x for side in sides for x in side[1:]), *op.operands[-2:])]
    numbers = [array.item() for array in arrays if array is not None and not array.ndim]
    if len(numbers) < len(arrays) or any(info(side[0]).dtype.itemsize > 4 for side in sides):
        return None
    *mappings, scale, zero = numbers
    terms = [
        (_centred(side[0], own), ratio / scale)
        for side, ratio, own in zip(sides, mappings[::2], mappings[1::2], strict=True)
    ]
    if isinstance(op, quant.RequantizeOp):
        result = _scaled(*terms[0], op.ties, config)
    else:
        unit = 2**op.FRACTION_BITS
        result = _scaled(
            nn.AddOp(*(_scaled(x, ratio * unit, "up", config) for x, ratio in terms)), 1 / unit, op.ties, config
        )
    result = nn.AddOp(result, like(zero, result)) if zero else as_value(result)
    return cast(nn.ClipOp(result, min=op.bounds[0], max=op.bounds[1]), op.dtype)


@dataclass(frozen=True)
class QuantLowerRequantize(QuantizerPass):
    name = "quant-lower-requantize"
    PROMISE: ClassVar[str] = "step"

    def run(self, function: FuncOp, config: QConfig) -> None:
        for op in tensor_ops(function):
            is_fixed = isinstance(op, quant.RequantizeOp | quant.QAddOp) and op.arithmetic == "fixed_point"
            if is_fixed and (value := _lowered(op, config)) is not None:  # pyright: ignore[reportArgumentType]
                graph.replace(op, value)
