"""For Ascend, raise each weight scale a little, so that the requantization scale is exactly a 19-bit float.

It runs before the weights are rounded, so packing then loses nothing.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp

from ..backends.reference.words import SCALE_MASK, SCALE_UNIT
from ..dialects import nn
from ..dialects.tensors import Array
from .quantizer.base import QuantizerPass
from .quantizer.config import QConfig
from .quantizer.marks import Simulation, bound_scale, sole_user
from .quantizer.rules import rule_for
from .quantizer.weights import Layer, layers


def _output_scale(layer: Layer) -> float:
    """1 if the accumulator leaves the layer as floats."""
    user: Any = sole_user(layer.op.result)
    while user and (isinstance(user, nn.ReluOp | nn.ClipOp | nn.ConcatOp | nn.PadOp) or rule_for(user).carries(user)):
        user = sole_user(user.result)
    scale = bound_scale(user) if isinstance(user, Simulation) and user.max - user.min < 256 else None
    return 1 if scale is None or scale.ndim else float(scale)


def _aligned(scales: Array, input_scale: float, output_scale: float) -> Array:
    """Weight scales w, from `scales` up, for which input_scale * w / output_scale has 19 bits in float32."""
    aligned, pending = scales.copy(), np.arange(scales.size)

    def ratio(weights: Array) -> Array:
        return (np.float32(input_scale) * weights / np.float32(output_scale)).view(np.uint32)

    goal = (ratio(scales) + (SCALE_UNIT - 1)) & SCALE_MASK
    # Two roundings cannot reach every 19-bit float, so a channel may have to try the next.
    for _ in range(2**10):
        guess = (goal.view(np.float32) * np.float64(output_scale) / input_scale).astype(np.float32)
        tries = np.stack([guess, np.nextafter(guess, np.inf), np.nextafter(guess, 0)])
        hits = ratio(tries) == goal
        aligned[pending] = np.choose(hits.argmax(0), tries)
        pending, goal = pending[~hits.any(0)], goal[~hits.any(0)] + SCALE_UNIT
        if not pending.size:
            break
    return aligned


@dataclass(frozen=True)
class QuantAlignScales(QuantizerPass):
    name = "quant-align-scales"

    def run(self, function: FuncOp, config: QConfig) -> None:
        for layer in layers(function):
            if layer.simulation.mapping and (input_scale := layer.input_scale):
                layer.set_scales(_aligned(layer.scales.ravel(), input_scale, _output_scale(layer)))
