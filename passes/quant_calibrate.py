"""Give every `quant.simulated_quantize` its scale and zero point.

Activations take theirs from one pass of the float model over the data. A weight's scale is never so fine that the
bias would not fit its accumulator. A tensor without a finite range stays float.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp

from ..dialects import nn
from ..dialects.names import name_of
from ..dialects.nn.build import array_of
from .quantizer.base import CalibratingPass
from .quantizer.calibration import Observations
from .quantizer.calibration.observations import is_feature_map
from .quantizer.calibration.ranges import choose_range
from .quantizer.config import QConfig
from .quantizer.grids import fit, format_of
from .quantizer.marks import Simulation, bind, readers, simulations, tensor_ops, unmarked
from .quantizer.naming import config_of, note
from .quantizer.rules import rule_for
from .quantizer.weights import LAYERS, layers, peaks, weight_scale
from .quantizer.widening import widen

WIDE_HEADROOM = 1.5
"""Sixteen bits have steps to spare for values that calibration did not meet."""


def _calibrate_activation(op: Simulation, seen: Observations, config: QConfig) -> None:
    users = [user for user, _ in readers(op.result)]
    config = next((config_of(user, config) for user in users if isinstance(user, LAYERS)), config)
    format, mode = format_of(op), config.calibrate_mode
    if mode == "global_scale":
        low, high = -config.global_scale, config.global_scale
    elif not (summary := seen.tensor(op.input)).is_finite:
        for user in users:
            note(user, f"its input {name_of(unmarked(op.input))!r} has no finite range")
        widen(op)
        return
    else:
        if mode == "auto":
            mode = "percentile" if is_feature_map(unmarked(op.input)) and format.steps < 256 else "minmax"
        low, high = choose_range(summary, "minmax" if op.kind == "activation" else mode, format, config)
    if config.symmetric:  # Relay puts the threshold one step past the last
        low, high = (bound * format.high / (format.high + 1) for bound in (low, high))
    headroom = WIDE_HEADROOM if format.steps >= 2**15 and mode != "global_scale" else 1
    bind(op, *fit(low * headroom, high * headroom, format))


@dataclass(frozen=True)
class QuantCalibrate(CalibratingPass):
    name = "quant-calibrate"

    def run(self, function: FuncOp, config: QConfig) -> None:
        seen = self.calibration().of(function, config)
        for op in tensor_ops(function):
            rule_for(op).calibrate(op, seen, config)
        for op in simulations(function):
            if op.parent and not op.mapping and (op.kind != "weight" or array_of(op.input) is None):
                _calibrate_activation(op, seen, config)
        for layer in layers(function):
            if not layer.simulation.mapping:
                layer.choose_scales(config_of(layer.op, config))
        for op in simulations(function):
            if not op.mapping:
                table = np.asarray(array_of(op.input))
                by_row = all(isinstance(user, nn.TakeOp) for user, _ in readers(op.result))
                scale = weight_scale(peaks(table, 1)[:, None] if by_row else peaks(table), op.max, config)
                bind(op, scale)
