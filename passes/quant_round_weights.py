"""Round each layer's weights so that their errors cancel on inputs like those of calibration (GPTQ).

What the errors add to the mean output is taken out of the bias.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp

from .quantizer.base import CalibratingPass
from .quantizer.calibration.covariance import Covariance
from .quantizer.config import QConfig
from .quantizer.naming import config_of
from .quantizer.rounding import round_with_feedback
from .quantizer.weights import Layer, layers


def _round(layer: Layer, covariance: Covariance, config: QConfig) -> None:
    groups, outputs, inputs, taps = layer.filters.shape
    scales, spread = layer.scales[:, None, :], np.tile(layer.spread, taps).astype(np.float32)
    matrix = covariance.matrix()
    matrix /= spread[:, :, None]
    matrix /= spread[:, None, :]
    steps = np.divide(layer.filters.transpose(0, 3, 2, 1).reshape(groups, -1, outputs), scales, dtype=np.float32)
    steps = round_with_feedback(steps, matrix, covariance.count, layer.simulation.max)
    steps *= scales
    mean = covariance.mean.reshape(groups, taps, inputs).mT if config.correct_bias else None
    layer.commit(np.ascontiguousarray(steps.reshape(groups, taps, inputs, outputs).transpose(0, 3, 2, 1)), mean)


@dataclass(frozen=True)
class QuantRoundWeights(CalibratingPass):
    name = "quant-round-weights"

    def run(self, function: FuncOp, config: QConfig) -> None:
        seen = self.calibration().of(function, config)
        for layer in layers(function):
            own = config_of(layer.op, config)
            if own.round_weights and layer.simulation.mapping and (covariance := seen.covariance(layer.op)):
                _round(layer, covariance, own)
