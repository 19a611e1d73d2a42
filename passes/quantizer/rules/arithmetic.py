"""Rules for elementwise ops."""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from ....backends import reference
from ....dialects import graph, nn, quant
from ....dialects.base import Operand
from ....dialects.nn.build import array_of
from ....dialects.tensors import Array, info, tensor_type
from ..config import QConfig
from ..grids import Format, Grid, integer_of, rescaled, rescaling
from ..marks import sole_user
from ..weights import LAYERS
from .registry import Rule, register
from .storing import centred, exact, integer_or_constant, store


def _variables(op: Any) -> list[int]:
    return [index for index, operand in enumerate(op.operands) if array_of(operand) is None]


class Add(Rule):
    """A `quant.qadd`, which can take a layer's accumulator before it is ever stored."""

    def wants(self, op: Any, config: QConfig) -> dict[int, Format]:
        sums = [index for index in _variables(op) if _is_accumulator(op.operands[index])]
        has_conv = any(isinstance(op.operands[index].owner, nn.FloatConvOp) for index in sums)
        if config.target in ("onnx", "relay"):
            is_residual = has_conv and len(_variables(op)) == 2
            return dict.fromkeys((0, 1) if is_residual else (), Format.activation(config, loose=True))
        others = [index for index in _variables(op) if index not in sums]
        # Of two accumulators one must wait in memory for the other.
        waiting = sums[1:] if config.integer_only or (has_conv and config.target == "cpu") else []
        # TOSA's base profile has no room to add 16-bit tensors exactly.
        is_narrow = config.target == "tosa" and has_conv
        format = Format.activation(config, loose=True) if is_narrow else Format.wide(loose=True)
        return dict.fromkeys(waiting + (others if config.integer_only else []), format)

    def produce(self, op: Any, grid: Grid, config: QConfig) -> Operand | None:
        find = integer_or_constant if config.target in ("cpu", "tosa") else integer_of
        lhs, rhs = find(op.lhs), find(op.rhs)
        if not lhs or not rhs:
            return None
        rhs = rhs._replace(scale=np.asarray(-rhs.scale)) if isinstance(op, nn.SubOp) else rhs
        return quant.QAddOp(*lhs, *rhs, grid.scale, grid.zero, **rescaling(grid, config))


def _is_accumulator(value: SSAValue) -> bool:
    return isinstance(value.owner, LAYERS) and sole_user(value) is not None


class Multiply(Rule):
    """Without floats: a constant factor changes the scale, and two tensors multiply or divide in 32 bits."""

    def wants(self, op: Any, config: QConfig) -> dict[int, Format]:
        if not config.integer_only:
            return {}
        if len(_variables(op)) == 2:
            return dict.fromkeys((0, 1), Format.signed(16, kind="activation"))
        return dict.fromkeys(_variables(op), Format.wide(loose=True))

    def produce(self, op: Any, grid: Grid, config: QConfig) -> Operand | None:
        if not config.integer_only:
            return None
        lhs, rhs = integer_of(op.lhs), integer_of(op.rhs)
        if lhs and rhs and isinstance(op, nn.MulOp) and lhs.reach * rhs.reach < 2**31:
            return rescaled(exact(nn.MulOp(centred(lhs), centred(rhs)), lhs.scale * rhs.scale), grid, config)
        if rhs and isinstance(op, nn.DivOp) and (lhs := lhs or integer_or_constant(op.lhs)):
            shift = 31 - lhs.reach.bit_length()
            quotient = nn.DivOp(nn.ShiftLeftOp(centred(lhs), np.int32(shift)), centred(rhs))
            return rescaled(exact(quotient, lhs.scale / rhs.scale / 2**shift), grid, config)
        source, factor = (lhs, array_of(op.rhs)) if lhs or isinstance(op, nn.DivOp) else (rhs, array_of(op.lhs))
        if not source or factor is None or info(source.value).shape != info(op.result).shape:
            return None
        scale = source.scale / factor if isinstance(op, nn.DivOp) else source.scale * factor
        return rescaled(source._replace(scale=np.asarray(scale, np.float32)), grid, config)


class Extreme(Rule):
    """Without floats: rounding keeps order, so both sides go onto the result's grid and are compared there."""

    def wants(self, op: Any, config: QConfig) -> dict[int, Format]:
        return dict.fromkeys(_variables(op) if config.integer_only else (), Format.wide(loose=True))

    def produce(self, op: Any, grid: Grid, config: QConfig) -> Operand | None:
        if not config.integer_only or not grid.is_scalar:
            return None
        return op.rebuilt(*(store(operand, grid, config) for operand in op.operands))


class Table(Rule):
    """A unary function as a `quant.lookup`, filled from the op's NumPy definition.

    Other operands must be scalar constants.
    """

    def wants(self, op: Any, config: QConfig) -> dict[int, Format]:
        if not _is_unary(op):
            return {}
        is_wide = config.integer_only and config.target != "tosa"
        return {0: Format.wide(loose=True) if is_wide else Format.activation(config)}

    def stores(self, op: Any, config: QConfig) -> Format | None:
        if not _is_unary(op):
            return None
        return Format.wide() if config.integer_only else Format.activation(config)

    def produce(self, op: Any, grid: Grid, config: QConfig) -> Operand | None:
        source = integer_of(op.operands[0])
        if not (source and source.is_stored and source.is_scalar and grid.is_scalar and _is_unary(op)):
            return None
        whole = np.iinfo(source.dtype)
        reals = (np.arange(whole.min, whole.max + 1) - int(source.zero)) * source.scale
        results = evaluate_chain([op], op.operands[0], reals)
        return quant.LookupOp(source.value, grid.rounded(np.nan_to_num(results, nan=0)))


def _is_unary(op: Any) -> bool:
    return _variables(op) == [0] and all(info(operand).rank == 0 for operand in op.operands[1:])


def evaluate_chain(ops: list[Any], source: SSAValue, values: Array) -> Array:
    """What a chain of elementwise ops, whose other operands are scalar constants, makes of the vector `values`."""
    builder = graph.ModelBuilder()
    current = builder.input("x", tensor_type(values.shape, info(source).dtype))
    for op in ops:
        scalars = [array_of(operand) for operand in op.operands]
        current = builder.define(op.rebuilt(*(current if x is None else x.reshape(()) for x in scalars)))
    return reference.run(graph.main(builder.finish([current])), [values.astype(info(source).dtype)])[0]


class Function(Table):
    """A built-in function runs in float, fused into the layer before it, unless floats are ruled out."""

    def wants(self, op: Any, config: QConfig) -> dict[int, Format]:
        return super().wants(op, config) if config.integer_only else {}

    def stores(self, op: Any, config: QConfig) -> Format | None:
        return super().stores(op, config) if config.integer_only else None

    def produce(self, op: Any, grid: Grid, config: QConfig) -> Operand | None:
        return super().produce(op, grid, config) if config.integer_only else None


for _op in (nn.UnaryOp, nn.PowOp):
    register(_op, Function())
# `store` turns these into the range of the op before them.
register(nn.ReluOp, Rule())
register(nn.ClipOp, Rule())
register(nn.MaxOp, Extreme())
register(nn.MinOp, Extreme())
register(nn.AddOp, Add())
register(nn.SubOp, Add())
register(nn.MulOp, Multiply())
register(nn.DivOp, Multiply())
