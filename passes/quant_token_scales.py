"""Let each row of a linear layer's input take its scale at run time, where one scale for all rows costs too much.

    matmul(simulated_quantize(x), w)  ->  matmul(simulated_token_quantize(x), w)

A tensor that is stored as integers keeps its scale.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp

from ..dialects import graph, nn, quant
from ..dialects.tensors import info
from .quantizer.base import CalibratingPass
from .quantizer.config import QConfig
from .quantizer.marks import bound_scale, simulations
from .quantizer.naming import config_of
from .quantizer.weights import Layer

LEAST_GAIN = 2
"""By how many times the noise must fall to be worth a pass over each row."""


@dataclass(frozen=True)
class QuantTokenScales(CalibratingPass):
    name = "quant-token-scales"

    def run(self, function: FuncOp, config: QConfig) -> None:
        seen = self.calibration().of(function, config)
        for op in simulations(function):
            scale, uses = bound_scale(op), list(op.result.uses)
            found = [
                Layer.of(use.operation) for use in uses if isinstance(use.operation, nn.MatmulOp) and not use.index
            ]
            layers = [layer for layer in found if layer and config_of(layer.op, config).token_scales]
            if (
                scale is None
                or len(layers) < len(uses)
                or (op.min, op.max, info(op.result).dtype) != (0, 255, "float32")
            ):
                continue
            summary = seen.tensor(op.input)
            width = max(float(summary.high.max()), 0) - min(float(summary.low.min()), 0)
            if layers and width**2 > LEAST_GAIN * summary.row_power / summary.samples:
                spread = layers[0].spread.ravel() if scale.ndim else np.ones((), np.float32)
                graph.replace(op, quant.SimulatedTokenQuantizeOp(op.input, spread))
                for layer in layers:
                    layer.choose_scales(config_of(layer.op, config))
