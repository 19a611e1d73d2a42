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
    spread = spread.reshape(matrix.shape[:2])
    matrix /= spread[:, :, None]
    matrix /= spread[:, None, :]
    steps = np.divide(layer.filters.transpose(0, 3, 2, 1).reshape(groups, -1, outputs), scales, dtype=np.float32)
    parts = steps.reshape(*matrix.shape[:2], outputs)
    steps = round_with_feedback(parts, matrix, covariance.count, layer.simulation.max).reshape(steps.shape)
    steps *= scales
    mean = covariance.mean.reshape(groups, taps, inputs).mT if config.correct_bias else None
    layer.commit(np.ascontiguousarray(steps.reshape(groups, taps, inputs, outputs).transpose(0, 3, 2, 1)), mean)


@dataclass(frozen=True)
class QuantRoundWeights(CalibratingPass):
    name = "quant-round-weights"

    def run(self, function: FuncOp, config: QConfig) -> None:
        seen = self.calibration().of(function, config)
        found = [layer for layer in layers(function) if layer.simulation.mapping]
        found = [layer for layer in found if config_of(layer.op, config).round_weights]
        for index, covariance in seen.covariances([layer.op for layer in found]):
            _round(found[index], covariance, config_of(found[index].op, config))
