"""Relax's normalizations and attention."""

import math
from typing import Any

from ...dialects import nn
from ...dialects.base import Operand
from ...dialects.nn import build
from ...dialects.tensors import info
from ..lowering import arithmetic, movement, norms
from ..lowering.unsupported import choose, static, support
from ..relay import OPS as RELAY
from ..relay.converters import Ints, Value, converts, forwarding
from .ops import OPS


def _sorted_axes(x: Value, axes: Ints) -> list[int]:
    return sorted(build.positive_axis(axis, info(x).rank) for axis in axes)


def _spread(x: Value, parameter: Value, axes: list[int]) -> Value:
    return build.reshape(parameter, [size if axis in axes else 1 for axis, size in enumerate(info(x).shape)])


@converts("nn.batch_norm", table=OPS)
@forwarding(RELAY["nn.batch_norm"])
def _batch_norm(
    x: Value, gamma: Value, beta: Value, mean: Value, variance: Value, *, momentum: float, training: bool, **rest: Any
) -> Any:
    support(not training, "it is in training mode")
    return RELAY["nn.batch_norm"](x, gamma, beta, mean, variance, **rest)


@converts("nn.layer_norm", table=OPS)
def _layer_norm(
    x: Value, gamma: Value, beta: Value, *, axes: Ints, epsilon: float, center: bool, scale: bool
) -> Operand:
    axes, given = _sorted_axes(x, axes), (gamma if scale else None, beta if center else None)
    if axes == list(range(axes[0], info(x).rank)):
        return norms.layer_norm(x, *given, axes[0], epsilon)
    weight, bias = (parameter and _spread(x, parameter, axes) for parameter in given)
    return norms.affine(norms.standardize(x, axes, epsilon), weight, bias)


@converts("nn.rms_norm", table=OPS)
def _rms_norm(x: Value, weight: Value, *, axes: Ints, epsilon: float) -> Operand:
    return arithmetic.mul(norms.rms_norm(x, axes, epsilon), _spread(x, weight, _sorted_axes(x, axes)))


@converts("nn.group_norm", table=OPS)
@converts("nn.instance_norm", table=OPS, num_groups=None)
def _group_norm(
    x: Value,
    gamma: Value,
    beta: Value,
    *,
    num_groups: int | None,
    channel_axis: int,
    axes: Ints,
    epsilon: float,
    center: bool,
    scale: bool,
) -> Operand:
    others = _sorted_axes(x, [channel_axis, *axes])
    support(others == list(range(1, info(x).rank)), f"its axes are {list(axes)}")
    first, given = build.move_axis(x, channel_axis, 1), (gamma if scale else None, beta if center else None)
    return build.move_axis(
        norms.group_norm(first, *given, num_groups or info(first).shape[1], epsilon), 1, channel_axis
    )


@converts("nn.attention", "nn.attention_bias", table=OPS)
def _attention(
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None = None,
    *,
    scale: float | None = None,
    causal_mask: str | None = None,
    window_size: int | None = None,
) -> Operand:
    """On [batch, tokens, heads, width]. Several heads may share a key and a value."""
    support(window_size is None, "it has a window")
    batch, rows, heads, width = info(query).shape
    columns, shared = info(key).shape[1:3]
    if causal_mask:
        offset = choose({"TopLeft": 0, "BottomRight": columns - rows}, causal_mask, "causal_mask")
        future = movement.triangle(movement.full([rows, columns], -math.inf, info(query).dtype), True, offset + 1)
        bias = future if bias is None else arithmetic.add(bias, future)
    key, value = (x if shared == heads else movement.repeat(x, heads // shared, 2) for x in (key, value))
    merged = (movement.flatten(x, 2) for x in (query, key, value))
    scale = static(width, "width") ** -0.5 if scale is None else scale
    result = nn.AttentionOp(*merged, bias, heads=static(heads, "number of heads"), scale=scale)
    return build.reshape(result, [batch, rows, heads, info(value).shape[3]])
