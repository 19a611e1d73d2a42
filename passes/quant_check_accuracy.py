"""Warn if the quantized model is far from the float one on the first calibration samples. It changes nothing."""

import warnings
from dataclasses import dataclass
from typing import ClassVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from ..dialects.names import output_names
from .analysis.noise import Noise
from .execution import Runner
from .quantizer.base import CalibratingPass
from .quantizer.config import QConfig

BATCHES = 2
"""So few are done in NumPy sooner than the model would be compiled, and are enough to show a collapse."""


@dataclass(frozen=True)
class QuantCheckAccuracy(CalibratingPass):
    name = "quant-check-accuracy"
    PROMISE: ClassVar[str] = "exact"

    def run(self, function: FuncOp, config: QConfig) -> None:
        examples = self.calibration().examples_of(function)[:BATCHES]
        if not examples:
            return
        run, noises = (
            Runner(ModuleOp([function.clone()]), "reference"),
            {name: Noise() for name in output_names(function)},
        )
        for inputs, expected in examples:
            for noise, exact, found in zip(noises.values(), expected, run(inputs), strict=False):
                if exact.dtype.kind == "f":
                    noise.add(exact, found)
        for name, noise in noises.items():
            if noise.sqnr < config.warn_sqnr:
                message = f"output '{name}' has an SQNR of only {noise.sqnr:.1f} dB on calibration samples"
                warnings.warn(f"{message}; quantir.compare names the layers at fault", stacklevel=2)
