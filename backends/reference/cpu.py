"""The `cpu` dialect's tensor ops."""

import math

import numpy as np

from ...dialects import cpu
from ...dialects.tensors import Array, info
from .elementwise import round_float
from .fixed_point import fixed_point_multiply
from .interpreter import define
from .movement import checked_indices
from .quantized import saturate
from .reductions import extremes
from .windows import channels_first, pool


@define(cpu.SaturateOp)
def _saturate(op: cpu.SaturateOp, x: Array, zero_point: Array) -> Array:
    return saturate(op, round_float(x, op.ties) if x.dtype.kind == "f" else x, zero_point)


@define(cpu.RescaleOp)
def _rescale(op: cpu.RescaleOp, x: Array, multiplier: Array, shift: Array) -> Array:
    return fixed_point_multiply(x, multiplier.astype(np.int64), shift, op.ties)


@define(cpu.IsqrtOp)
def _isqrt(op: cpu.IsqrtOp, x: Array) -> Array:
    return np.vectorize(math.isqrt, [np.int64])(x)


@define(cpu.GatherOp)
def _gather(op: cpu.GatherOp, table: Array, indices: Array) -> Array:
    shape, size = info(op.result).sizes, table.shape[-1]
    indices = checked_indices(op, indices, size) if op.checked else np.clip(indices.astype(np.int64), 0, size - 1)
    rows = np.broadcast_to(table, (*shape, size))
    return np.take_along_axis(rows, np.broadcast_to(indices, shape)[..., None], -1)[..., 0]


@define(cpu.PoolOp)
def _pool(op: cpu.PoolOp, x: Array) -> Array:
    lowest, highest = extremes(op.dtype)
    combine, neutral = {"sum": (np.sum, 0), "max": (np.max, lowest), "min": (np.min, highest)}[op.kind]
    return pool(op, channels_first(op, x).astype(op.dtype), combine, neutral, neutral)
