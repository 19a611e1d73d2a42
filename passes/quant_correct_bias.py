"""Round each layer's weights to nearest, and take what that adds to the mean output out of the bias.

    bias += (weight - rounded) @ mean(x)

Weights that are rounded already stay as they are.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from xdsl.dialects.func import FuncOp

from ..dialects import nn
from ..dialects.tensors import Array, info
from .quantizer.base import CalibratingPass
from .quantizer.config import QConfig
from .quantizer.naming import config_of
from .quantizer.weights import Layer, as_filters, channel_axis, layers


def _coverage(layer: Layer) -> Array:
    """For each tap of the kernel, the share of outputs for which it meets the input and not padding."""
    op, taps = layer.op, layer.filters.shape[3]
    if isinstance(op, nn.ConvTransposeOp):
        return np.full(taps, 1 / np.prod(op.strides or 1))
    if not isinstance(op, nn.ConvOp):
        return np.ones(taps)
    shares = []
    for axis, size in zip(op.window(layer.weight.shape[2:]), op.split(info(op.input).shape)[2], strict=True):
        if isinstance(size, int) and isinstance(positions := axis.positions(size), int):
            places = np.arange(positions)[:, None] * axis.stride - axis.before + np.arange(axis.kernel) * axis.dilation
            shares.append(((places >= 0) & (places < size)).mean(0))
        else:
            shares.append(np.ones(axis.kernel))
    return reduce(np.multiply.outer, shares).ravel()


@dataclass(frozen=True)
class QuantCorrectBias(CalibratingPass):
    name = "quant-correct-bias"

    def run(self, function: FuncOp, config: QConfig) -> None:
        seen = self.calibration().of(function, config)
        for layer in layers(function):
            if not config_of(layer.op, config).correct_bias or not layer.simulation.mapping:
                continue
            summary, grid = seen.tensor(layer.op.operands[0]), layer.grid(config)
            rounded = grid.rounded(layer.weight) * grid.scale
            if (
                summary.axis == channel_axis(layer.op)
                and summary.is_finite
                and not np.array_equal(rounded, layer.weight)
            ):
                mean = summary.mean.reshape(len(layer.filters), -1, 1) * _coverage(layer)
                layer.commit(as_filters(layer.op, rounded), mean)
