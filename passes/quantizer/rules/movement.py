"""Rules for ops that move or pick elements, and so work on integers as they are."""

from typing import Any

import numpy as np

from ....dialects import nn, quant
from ....dialects.base import Operand
from ....dialects.names import add_names, names_of
from ....dialects.nn import build
from ....dialects.nn.build import array_of
from ....dialects.tensors import info
from ..config import QConfig
from ..grids import Format, Grid, integer_of
from .registry import Rule, register
from .storing import store

LEAST_TABLE = 2**14
"""A smaller embedding table saves too little to be worth its noise."""


class Passthrough(Rule):
    """The op runs on the integers of its first operand, and keeps their scale."""

    def carries(self, op: Any) -> bool:
        return True

    def realize(self, op: Any, config: QConfig) -> Operand | None:
        source = integer_of(op.operands[0])
        if not source or not source.is_stored or not source.is_scalar or not self.carries(op):
            return None
        moved = op.rebuilt(source.value, *op.operands[1:]).result
        add_names(moved, names_of(op.result))
        return source._replace(value=moved).real(op.result)


class Picking(Passthrough):
    """For an op that only picks elements while a parameter has one of some values."""

    def __init__(self, parameter: str, *values: str) -> None:
        self.parameter, self.values = parameter, values

    def carries(self, op: Any) -> bool:
        return getattr(op, self.parameter) in self.values


class Take(Passthrough):
    """A large constant table is stored as integers, with a scale for each row."""

    def wants(self, op: nn.TakeOp, config: QConfig) -> dict[int, Format]:
        table = array_of(op.input)
        if table is None or not table.size or not np.isfinite([table.min(), table.max()]).all():
            return {}
        if config.integer_only:
            return {0: Format.signed(16, kind="activation")}
        is_worth_it = config.quantize_embeddings and op.axis == 0 and table.ndim == 2 and table.size >= LEAST_TABLE
        return {0: Format.signed(max(config.nbit_weight, 8), kind="weight", private=True)} if is_worth_it else {}

    def realize(self, op: nn.TakeOp, config: QConfig) -> Operand | None:
        table = integer_of(op.input)
        if not table or op.axis or table.zero.ndim or table.scale.shape != (info(op.input).shape[0], 1):
            return super().realize(op, config)
        rows, scales = (op.rebuilt(part, op.indices) for part in (table.value, table.scale))
        return build.cast(quant.DequantizeOp(rows, scales, table.zero), info(op.result).dtype)


class Pad(Rule):
    def produce(self, op: nn.PadOp, grid: Grid, config: QConfig) -> Operand | None:
        border = array_of(op.value)
        if border is None or grid.zero.ndim or (grid.scale.ndim and (border != 0 or _pads_channels(op, grid))):
            return None
        return op.rebuilt(store(op.input, grid, config), np.asarray(grid.rounded(border).flat[0]))


def _pads_channels(op: nn.PadOp, grid: Grid) -> bool:
    axis = -grid.scale.ndim
    return info(op.input).shape[axis] != info(op.result).shape[axis]


class Concat(Rule):
    """Each part goes straight onto the result's grid. A result that stays float keeps each part's own scale."""

    def wants(self, op: nn.ConcatOp, config: QConfig) -> dict[int, Format]:
        return dict.fromkeys(_nested(op) if config.integer_only else (), Format.wide(loose=True))

    def produce(self, op: nn.ConcatOp, grid: Grid, config: QConfig) -> Operand | None:
        if grid.zero.ndim or _nested(op):
            return None
        parts, start = [], 0
        is_split = grid.scale.ndim == info(op.result).rank - op.axis and grid.scale.ndim and len(grid.scale) > 1
        for part in op.inputs:
            size: Any = info(part).shape[op.axis]
            own = grid._replace(scale=grid.scale[start : start + size]) if is_split else grid
            parts.append(store(part, own, config))
            start += size
        return op.rebuilt(*parts)


def _nested(op: nn.ConcatOp) -> list[int]:
    """Parts that are joined themselves. Following them would recurse as deep as a chain of them is long."""
    return [index for index, part in enumerate(op.inputs) if isinstance(part.owner, nn.ConcatOp)]


for _op in (nn.ReshapeOp, nn.TransposeOp, nn.BroadcastOp, nn.SliceOp, nn.GatherOp, nn.GatherNdOp, nn.MaxPoolOp):
    register(_op, Passthrough())
register(nn.ResizeOp, Picking("mode", "nearest"))
register(nn.TakeOp, Take())
register(nn.PadOp, Pad())
register(nn.ConcatOp, Concat())
