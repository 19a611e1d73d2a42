"""Computing a float tensor as integers, with as few float steps as the rules allow."""

from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from ....dialects import nn, quant
from ....dialects.base import Operand, as_value
from ....dialects.names import add_names, names_of
from ....dialects.nn.build import array_of, cast, constant, like
from ....dialects.tensors import info
from ..config import QConfig
from ..grids import Format, Grid, Integer, fit, integer_of, rescaled
from ..marks import sole_user
from .registry import rule_for


def clip_bounds(op: Any) -> tuple[float, float] | None:
    return (0, np.inf) if isinstance(op, nn.ReluOp) else op.bounds if isinstance(op, nn.ClipOp) else None


def store(value: SSAValue, grid: Grid, config: QConfig) -> SSAValue:
    """`value` as integers on `grid`. Quantization moves up past clips and ops that only move elements."""
    if (array := array_of(value)) is not None:
        stored = constant(grid.rounded(array))
        add_names(stored, names_of(value))
        return stored
    moves: list[tuple[Any, list[str]]] = []
    names = names_of(value) if sole_user(value) else []
    while not integer_of(value):
        op: Any = value.owner
        if not (sole_user(value) or config.integer_only):
            break
        if (bounds := clip_bounds(op)) and (clipped := _clipped(grid, *bounds)):
            grid = clipped
        elif rule_for(op).carries(op) and (grid.is_scalar or isinstance(op, nn.MaxPoolOp)):
            moves.append((op, names))
            names = names_of(op.operands[0]) if sole_user(op.operands[0]) else []
        else:
            break
        value = op.operands[0]
    stored = as_value(_convert(value, grid, config))
    # A float tensor that is still computed keeps its names to itself.
    is_new = getattr(stored.owner, "parent", True) is None
    if is_new and not isinstance(stored.owner, quant.QuantizeOp):
        add_names(stored, names)
    for op, names in reversed(moves):
        stored = op.rebuilt(stored, *op.operands[1:]).result
        add_names(stored, names)
    return stored


def _clipped(grid: Grid, low: float, high: float) -> Grid | None:
    """The grid, narrowed to the clip. None unless that narrows all channels alike."""
    ends = [np.unique(grid.rounded(bound)) for bound in (low, high)]
    return grid._replace(low=int(ends[0][0]), high=int(ends[1][0])) if len(ends[0]) == len(ends[1]) == 1 else None


def _convert(value: SSAValue, grid: Grid, config: QConfig) -> Operand:
    takes_channels = config.target == "cpu" or config.integer_only
    if grid.is_scalar or takes_channels:
        if source := integer_of(value):
            return rescaled(source, grid, config)
        if (produced := rule_for(value.owner).produce(value.owner, grid, config)) is not None:
            return produced
        if config.integer_only and not grid.is_scalar and isinstance(value.owner, Operation):
            reach = np.abs(np.subtract.outer([grid.low, grid.high], grid.zero)).max(0) * grid.scale
            wide = Grid(*fit(0, reach.max(), Format.signed(16)), 1 - 2**15, 2**15 - 1, np.dtype("int16"), grid.ties)
            return rescaled(Integer(store(value, wide, config), wide.scale, wide.zero), grid, config)
    elif not grid.zero.ndim:
        top = np.asarray(grid.scale.max())
        value, grid = nn.MulOp(value, like(top / grid.scale, value)).result, grid._replace(scale=top)
    reciprocal = config.target in ("cpu", "tosa") and grid.ties == "even"
    return quant.QuantizeOp(value, grid.scale, grid.zero, ties=grid.ties, reciprocal=reciprocal, **grid.saturation)


def integer_or_constant(value: SSAValue) -> Integer | None:
    """As `integer_of`, but a finite constant is rounded to 24 bits."""
    array = array_of(value)
    if array is None or not np.isfinite(array).all():
        return integer_of(value)
    scale = np.asarray(max(np.abs(array).max(initial=0) / 2**23, 2.0**-100), np.float32)
    return Integer(constant(np.rint(array / scale), np.int32), scale, np.zeros((), np.int32))


def centred(source: Integer, dtype: str = "int32") -> SSAValue:
    """q - zero"""
    wide = cast(source.value, dtype)
    return nn.SubOp(wide, source.zero.astype(dtype)).result if source.zero.any() else wide


def exact(value: Operand, scale: Any) -> Integer:
    """Integers without a zero point."""
    value = as_value(value)
    return Integer(value, np.asarray(scale, np.float32), np.zeros((), info(value).dtype))
