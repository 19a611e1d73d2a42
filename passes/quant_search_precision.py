"""Keep as few layers in float as `target_sqnr` needs, measured on the first calibration samples.

One compiled model has a switch for each layer, between its quantized and its float form. Each layer's own noise is
measured with only its switch on. The noisiest are then kept in float, as many as a bisection finds necessary.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp

from ..dialects import graph, nn
from ..dialects.errors import QuantirError
from ..dialects.names import input_names, port_attributes
from ..dialects.nn import build
from ..dialects.tensors import Array, tensor_type
from .analysis.noise import Noise
from .quant_correct_bias import QuantCorrectBias
from .quant_round_weights import QuantRoundWeights
from .quantizer.base import CalibratingPass
from .quantizer.calibration import Observations
from .quantizer.calibration.probe import runner_for
from .quantizer.config import QConfig
from .quantizer.marks import MARKS, after, tensor_ops
from .quantizer.naming import note
from .quantizer.weights import weight_simulation
from .quantizer.widening import float_operand, keep_float

SWITCHES = "quant.switches"
MARGIN = 0.5
"""In dB. The model was fitted to these very samples, so it does a little worse on others."""


def _quantized_ops(function: FuncOp) -> list[Any]:
    ops = [op for op in tensor_ops(function) if not isinstance(op, MARKS) and not weight_simulation(op.result)]
    return [op for op in ops if any(isinstance(x.owner, MARKS) or weight_simulation(x) for x in op.operands)]


def _switched(function: FuncOp, seen: Observations, config: QConfig) -> FuncOp:
    """A copy as later passes will round it, with one more input: whether each op is quantized."""
    copy = function.clone()
    ops = _quantized_ops(copy)
    # The twins join the graph last, or they would shift the places by which statistics know the tensors.
    twins = [op.rebuilt(*map(float_operand, op.operands)) for op in ops]
    for step in (QuantRoundWeights, QuantCorrectBias):
        step(data=seen.statistics).run(copy, config)
    names = [*input_names(copy), SWITCHES]
    switches = copy.body.block.insert_arg(tensor_type([len(ops)], bool), len(copy.args))
    for index, (op, twin) in enumerate(zip(ops, twins, strict=True)):
        users = list(op.result.uses)
        chosen = nn.WhereOp(build.reshape(build.narrow(switches, 0, index, 1), ()), op, twin)
        graph.insert(chosen, after(op.result))
        for use in users:
            use.operation.operands[use.index] = chosen.result
    copy.arg_attrs = port_attributes(names)
    graph.update_signature(copy)
    return copy


def _measure(function: FuncOp, seen: Observations, config: QConfig) -> Callable[[Array], float]:
    """A function from the switches to the SQNR of the worst output."""
    if not (examples := seen.statistics.examples):
        raise QuantirError("target_sqnr runs the model on samples, which saved statistics do not hold; give the data")
    run = runner_for(_switched(function, seen, config))

    def sqnr(switches: Array) -> float:
        noises = [Noise() for _ in graph.outputs(function)]
        for inputs, expected in examples:
            for noise, exact, found in zip(noises, expected, run(inputs | {SWITCHES: switches}), strict=True):
                if exact.dtype.kind == "f":
                    noise.add(exact, found)
        return min(noise.sqnr for noise in noises)

    return sqnr


@dataclass(frozen=True)
class QuantSearchPrecision(CalibratingPass):
    name = "quant-search-precision"

    def run(self, function: FuncOp, config: QConfig) -> None:
        if config.target_sqnr is None:
            raise QuantirError('quant-search-precision needs a target, as in set="target_sqnr=35"')
        ops, target = _quantized_ops(function), config.target_sqnr + MARGIN
        sqnr = _measure(function, self.calibration().of(function, config), config)
        if sqnr(np.ones(len(ops), bool)) >= target:
            return
        alone = [sqnr(switches) for switches in np.eye(len(ops), dtype=bool)]
        ranks = np.argsort(np.argsort(alone, stable=True))
        count = bisect_left(range(len(ops)), True, 1, key=lambda count: sqnr(ranks >= count) >= target)
        for op, rank, own in zip(ops, ranks, alone, strict=True):
            if rank < count:
                note(op, f"target_sqnr = {config.target_sqnr:g} needs it: quantized alone it gives {own:.1f} dB")
                keep_float(op)
