"""Give 16 bits to a layer's input where 8 would ruin the layer's output.

That is so when the weights pick a small signal out of a wide range, as from readings around a large offset. The
noise is estimated from the steps, and the signal from each channel's mean and range.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp

from ..dialects import quant
from ..dialects.nn.build import array_of
from .quantizer.base import CalibratingPass
from .quantizer.calibration.summary import Summary
from .quantizer.config import QConfig
from .quantizer.marks import Simulation, bind, readers, simulation_of
from .quantizer.naming import config_of, note
from .quantizer.weights import Layer, channel_axis, layers

LEAST_SQNR = 18
DEVIATIONS = 6
"""How many standard deviations a channel's range is taken to span."""


def _estimated_sqnr(layer: Layer, summary: Summary, step: float) -> float:
    filters, spread = layer.filters, layer.spread
    mean, width = (x.reshape(spread.shape) / spread for x in (summary.mean, summary.high - summary.low))
    power = np.einsum("goit,goit->gi", filters, filters).astype(np.float64)
    variance = np.square(width / DEVIATIONS, dtype=np.float64)
    # A channel that stays within a step of zero errs by no more than its own size.
    signal, noise = (power * variance).sum(), (power * np.minimum(step**2 / 12, variance + mean**2)).sum()
    if signal < noise * 10 ** (LEAST_SQNR / 10):  # only then can the mean decide
        offsets = np.einsum("goit,gi->go", filters, mean).ravel() + (0 if layer.bias is None else layer.bias)
        signal += np.square(offsets).sum()
    return float(10 * np.log10(signal / noise)) if signal and noise else np.inf


def _widen(op: Simulation, reason: str, config: QConfig) -> None:
    scale, zero = (np.asarray(array_of(operand)) for operand in op.mapping)
    bind(op, scale / 257, (zero - op.min) * 257 - 2**15)
    op.min, op.max = -(2**15), 2**15 - 1
    for use in op.result.uses:
        if isinstance(use.operation, quant.CastHintOp):
            use.operation.dtype = np.dtype("int16")
    for user, _ in readers(op.result):
        if layer := Layer.of(user):
            note(user, reason)
            layer.choose_scales(config_of(user, config))


@dataclass(frozen=True)
class QuantWidenInputs(CalibratingPass):
    name = "quant-widen-inputs"

    def run(self, function: FuncOp, config: QConfig) -> None:
        seen = self.calibration().of(function, config)
        for layer in layers(function):
            op, step = simulation_of(layer.op.operands[0]), layer.input_scale
            if not op or not step or op.max - op.min != 255 or not config_of(layer.op, config).widen_inputs:
                continue
            summary = seen.tensor(op.input)
            if summary.axis == channel_axis(layer.op) and summary.low.size == layer.spread.size:
                sqnr = _estimated_sqnr(layer, summary, step)
                if sqnr < LEAST_SQNR:
                    _widen(op, f"an 8-bit input would leave about {sqnr:.0f} dB", config)
