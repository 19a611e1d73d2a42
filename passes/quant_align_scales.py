"""For Ascend, raise each weight scale a little, so that the requantization scale is exactly a 19-bit float.

It runs before the weights are rounded, so packing then loses nothing.
"""

from dataclasses import dataclass
from typing import Any

from xdsl.dialects.func import FuncOp

from ..dialects import nn
from .ascend.lossless import lossless_weight_scales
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


@dataclass(frozen=True)
class QuantAlignScales(QuantizerPass):
    name = "quant-align-scales"

    def run(self, function: FuncOp, config: QConfig) -> None:
        for layer in layers(function):
            if layer.simulation.mapping and (input_scale := layer.input_scale):
                layer.set_scales(lossless_weight_scales(layer.scales.ravel(), input_scale, _output_scale(layer)))
