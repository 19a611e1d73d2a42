"""The rule for attention.

A constant added to every key shifts each row of scores as a whole, and one added to every value shifts the result.
So both are centred by a zero point for each channel. Each channel of the keys has its own scale, and the query's
makes up for it, so that a head's scores have one scale.
"""

from typing import TYPE_CHECKING

import numpy as np

from ....dialects import nn, quant
from ....dialects.base import Operand
from ....dialects.names import add_names, names_of
from ....dialects.nn.build import cast
from ....dialects.tensors import Array, info
from ..config import QConfig
from ..grids import SMALLEST_SCALE, Format, Grid, Integer, integer_of, rescaled
from ..marks import bind, simulation_of
from ..naming import note
from .integer_attention import attention_by_matmuls, integer_attention
from .registry import Rule, register

if TYPE_CHECKING:
    from ..calibration import Observations

HIGH = 127


class Attention(Rule):
    def wants(self, op: nn.AttentionOp, config: QConfig) -> dict[int, Format]:
        keys = info(op.key).shape[1]
        if not config.quantize_attention:
            note(
                op, "quantize_attention is off" if config.target == "cpu" else f"target {config.target} has no such op"
            )
        elif config.precision == "int16" and not config.integer_only:
            note(op, "attention has no 16-bit form")
        elif keys > quant.QAttentionOp.MOST_KEYS if isinstance(keys, int) else config.target == "ascend":
            note(op, "its sums could overflow int32")
        else:
            return dict.fromkeys(range(3), Format.signed(8, private=True))
        return {}

    def calibrate(self, op: nn.AttentionOp, seen: Observations, config: QConfig) -> None:
        simulations = [simulation_of(operand) for operand in op.operands[:3]]
        if not all(simulations) or any(simulation and simulation.mapping for simulation in simulations):
            return
        query, key, value = (seen.tensor(operand) for operand in op.operands[:3])
        if not all(tensor.is_finite for tensor in (query, key, value)):
            return
        query_reach = _trusted(query.reach, op.heads)
        key_reach = _trusted((key.high - key.low) / 2, op.heads)
        balance = np.sqrt(query_reach / key_reach)
        widest = (query_reach / balance).max(1, keepdims=True) * query.headroom / HIGH
        scales = [widest * balance, widest / balance, _trusted((value.high - value.low) / 2, op.heads) / HIGH]
        scales[2] = scales[2] * value.headroom
        for simulation, scale, tensor in zip(simulations, scales, (None, key, value), strict=True):
            middle = 0 if tensor is None else (tensor.high + tensor.low) / 2
            # A channel that hardly varies would have a zero point past the digits of float32.
            scale = scale.ravel() if tensor is not value else np.maximum(scale.ravel(), np.abs(middle) / 2**15)
            bind(simulation, scale, 0 if tensor is None else np.clip(np.rint(-middle / scale), -(2**23), 2**23))  # pyright: ignore

    def realize(self, op: nn.AttentionOp, config: QConfig) -> Operand | None:
        if config.integer_only or not (found := _integer_operands(op)):
            return None
        query, key, value, scales = found
        if config.target == "ascend":
            result = attention_by_matmuls(op, *found)
        else:
            mask = cast(op.mask, np.float32) if op.mask else None
            result = quant.QAttentionOp(query.value, key.value, value.value, scales, mask, heads=op.heads).result
            add_names(result, names_of(op.result))
        real = nn.AddOp(nn.MulOp(result, value.scale), np.asarray(-value.zero * value.scale, np.float32))
        return cast(real, info(op.result).dtype)

    def produce(self, op: nn.AttentionOp, grid: Grid, config: QConfig) -> Operand | None:
        found = _integer_operands(op) if config.integer_only else None
        return rescaled(integer_attention(op, *found, config), grid, config) if found else None


def _trusted(reach: Array, heads: int) -> Array:
    """[heads, width]. A channel that was nearly still in calibration may not stay so."""
    reach = reach.astype(np.float64).reshape(heads, -1)
    floor = np.median(reach, 1, keepdims=True) / 4
    return np.maximum(np.maximum(reach, np.where(floor > 0, floor, reach.max() or 1)), SMALLEST_SCALE * HIGH)


def _integer_operands(op: nn.AttentionOp) -> tuple[Integer, Integer, Integer, Array] | None:
    """Query, key and value, and the scale of each head's scores."""
    query, key, value = (integer_of(operand) for operand in op.operands[:3])
    if not (query and key and value) or query.zero.any():
        return None
    if any(x.dtype != np.int8 or max(x.scale.ndim, x.zero.ndim) > 1 for x in (query, key, value)):
        return None
    scales = np.broadcast_to(query.scale * key.scale, info(op.query).sizes[2:]).reshape(op.heads, -1)
    if not np.allclose(scales, scales[:, :1], 1e-5, 0):
        return None
    return query, key, value, (scales[:, 0] * op.scale).astype(np.float32)


register(nn.AttentionOp, Attention())
