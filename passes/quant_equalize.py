"""Give a layer's input a scale for each channel, and fold the ratios of those scales into the weights.

    conv(simulated_quantize(x, s), w)
      ->  conv(simulated_quantize(x, s * spread), simulated_quantize(w * spread) / spread)

The product is unchanged, and is still one of integers. A channel's own range is trusted only where it has seen many
values. Elsewhere the scales follow a depthwise layer's weights, or set apart outlier channels and the parts of a
concatenation.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp

from ..dialects import graph, nn, quant
from ..dialects.nn.build import array_of
from ..dialects.tensors import Array, info
from .quantizer.base import CalibratingPass
from .quantizer.calibration.summary import Summary
from .quantizer.config import QConfig
from .quantizer.grids import along, fit, format_of
from .quantizer.marks import Simulation, bind, bound_scale, readers, simulations, unmarked
from .quantizer.naming import config_of
from .quantizer.rules import rule_for
from .quantizer.rules.storing import clip_bounds
from .quantizer.weights import Layer, channel_axis, peaks

TRUSTED_COUNT, TRUSTED_SAMPLES = 2**18, 32
LEAST_RATIO = 1 / 32
"""A channel that calibration saw as nearly dead is given this share of the widest range."""
OUTLIER = 8
"""How many times the usual range makes a feature map's channel an outlier."""


def _layers_reading(op: Simulation, config: QConfig) -> list[Layer]:
    """Nothing, if a reader could not take a scale for each channel."""
    users = list(readers(op.result))
    found = [layer for user, index in users if index == 0 and (layer := Layer.of(user))]
    found = [layer for layer in found if (layer.spread == 1).all() and config_of(layer.op, config).equalize]
    if config.target == "cpu":
        return found if len(found) + sum(isinstance(user, nn.AddOp) for user, _ in users) == len(users) else []
    # Other targets have one scale a tensor, so the spread costs an op. Only a matmul's input is worth that.
    is_stored = not config.integer_only and any(isinstance(user, quant.MarkOp) for user in graph.users(op.result))
    return found if sum(isinstance(layer.op, nn.MatmulOp) for layer in found) == len(users) and not is_stored else []


def _needs_one_scale(maker: Any) -> bool:
    while clip_bounds(maker) or rule_for(maker).carries(maker):
        maker = maker.operands[0].owner
    return isinstance(maker, nn.AvgPoolOp | nn.AdaptivePoolOp | nn.ReduceOp | nn.SoftmaxOp)


def _smoothing(reach: Array, found: list[Layer]) -> Array:
    """SmoothQuant: activations and weights each take half of the imbalance."""
    weights = np.max([peaks(layer.filters, (1, 3)).ravel() for layer in found], 0)
    floors = [max(np.median(values) / 8, values.max() * 2**-16) or 1 for values in (reach, weights)]
    return np.sqrt(np.maximum(reach, floors[0]) / np.maximum(weights, floors[1]))


def _depthwise(reach: Array, found: list[Layer]) -> Array:
    """Each channel gets the range that would fill the widest channel of the output, which would clip past that anyway.

    This needs no trust in the channel's own range.
    """
    gains = np.max([np.sqrt(np.square(layer.filters, dtype=np.float64).sum((1, 2, 3))) for layer in found], 0)
    widest = (reach * gains).max() or 1
    return np.maximum(widest / np.maximum(gains * reach.max(), widest), LEAST_RATIO**2)


def _parts(maker: Any, axis: int) -> list[int] | None:
    if not isinstance(maker, nn.ConcatOp) or maker.axis != axis:
        return None
    return [info(part).sizes[axis] for part in maker.inputs]


def _spread(summary: Summary, reach: Array, maker: Any, found: list[Layer], config: QConfig) -> Array | None:
    on_tokens = all(isinstance(layer.op, nn.MatmulOp) for layer in found)
    is_trusted = not on_tokens and summary.count >= TRUSTED_COUNT and summary.samples >= TRUSTED_SAMPLES
    trusted = np.sqrt(np.maximum(reach / reach.max(), LEAST_RATIO))
    if not on_tokens and all(layer.filters.shape[2] == 1 for layer in found):
        return np.minimum(_depthwise(reach, found), trusted if is_trusted else 1)
    if is_trusted:
        return trusted
    is_affine = isinstance(maker, nn.MulOp | nn.AddOp) and any(array_of(x) is not None for x in maker.operands)
    is_activation = isinstance(maker, nn.ElementwiseOp) and not is_affine
    if on_tokens and not is_activation:
        return _smoothing(reach, found)
    if sizes := _parts(maker, summary.axis):
        parts = np.repeat(np.maximum.reduceat(reach, np.cumsum([0, *sizes[:-1]])), sizes)
        return _smoothing(parts, found) if parts.min() * OUTLIER < parts.max() else None
    alive = reach[reach > 0]
    usual = min(np.quantile(alive, 0.99), OUTLIER * np.quantile(alive, 0.75))
    if not on_tokens and reach.max() <= OUTLIER * np.quantile(alive, 0.75):
        return None
    # With a scale for each token, an outlier spoils only its own row, so the weights need take less of it.
    return np.maximum(reach / usual, 1) ** (0.5 if on_tokens and config.token_scales else 1)


def _equalize(op: Simulation, summary: Summary, found: list[Layer], config: QConfig) -> None:
    scale, zero = (float(np.asarray(array_of(operand))) for operand in op.mapping)
    low, high = summary.low.clip((op.min - zero) * scale, 0), summary.high.clip(0, (op.max - zero) * scale)
    reach = np.maximum(high, -low).astype(np.float64)
    spread = _spread(summary, reach, unmarked(op.input).owner, found, config) if reach.any() else None
    if spread is None or spread.min() == spread.max():
        return
    # The weight's own type must hold the spread exactly.
    own = np.finfo(found[0].weight.dtype)
    spread = np.maximum(spread / spread.max(), max(own.tiny, 2**-30)).astype(own.dtype).astype(np.float32)
    scale, zero = fit((low / spread).min(), (high / spread).max(), format_of(op))
    bind(op, along(scale * spread, summary.axis, info(op.result).rank), zero)
    for layer in found:
        layer.spread_inputs(spread, config_of(layer.op, config))


@dataclass(frozen=True)
class QuantEqualize(CalibratingPass):
    name = "quant-equalize"

    def run(self, function: FuncOp, config: QConfig) -> None:
        seen = self.calibration().of(function, config)
        for op in simulations(function):
            scale = bound_scale(op)
            if scale is None or scale.ndim or op.kind != "input" or not (found := _layers_reading(op, config)):
                continue
            summary = seen.tensor(op.input)
            agree = all(channel_axis(layer.op) == summary.axis for layer in found) and summary.low.size > 1
            if agree and not _needs_one_scale(unmarked(op.input).owner):
                _equalize(op, summary, found, config)
