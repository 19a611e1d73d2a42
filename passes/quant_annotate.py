"""Put a `quant.simulated_quantize`, as yet without a scale, on every tensor that will be integers.

    conv(x, w)     ->  conv(simulated_quantize(x), simulated_quantize(w))
    cast_hint(y)   ->  cast_hint(simulated_quantize(y))

Layers that read one tensor in one format share its simulation. Each layer has its own of a weight.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ..dialects import quant
from .quantizer.base import QuantizerPass
from .quantizer.config import QConfig
from .quantizer.grids import Format
from .quantizer.marks import Simulation, readers, set_operand, simulation_of, tensor_ops, unmarked
from .quantizer.planning import Plan, serves, stored_format, ties_of
from .quantizer.rules import rule_for
from .quantizer.weights import weight_simulation


def _hinted_format(hint: quant.CastHintOp, plan: Plan, config: QConfig) -> Format:
    """The widest format that fits the hinted type, of those that the tensor's maker and readers ask for."""
    maker = unmarked(hint.input).owner
    asked = [plan.format(op, index) for op, index in readers(hint.result)]
    asked.append(rule_for(maker).stores(maker, plan.configs[maker]) if maker in plan.configs else None)  # pyright: ignore
    whole = np.iinfo(hint.dtype)
    fitting = [
        f for f in asked if f and not f.private and 256 ** (hint.dtype.itemsize - 1) <= f.steps <= whole.max - whole.min
    ]
    fallback = Format.activation(config, min(config.nbit_input, 8)) if whole.bits == 8 else Format.wide()
    return max(fitting, key=lambda format: format.steps, default=fallback)


@dataclass(frozen=True)
class QuantAnnotate(QuantizerPass):
    name = "quant-annotate"
    PROMISE: ClassVar[str] = "exact"

    def run(self, function: FuncOp, config: QConfig) -> None:
        def simulated(value: SSAValue, format: Format) -> SSAValue:
            return Simulation(value, kind=format.kind, min=format.low, max=format.high, ties=ties_of(config)).result

        plan = Plan(function, config)
        for op in tensor_ops(function):
            if isinstance(op, quant.CastHintOp) and op.dtype.kind in "iu" and not simulation_of(op.input):
                set_operand(op, 0, simulated(op.input, _hinted_format(op, plan, config)))
        shared: dict[tuple[SSAValue, int, int], SSAValue] = {}
        for op, wanted in plan.wanted.items():
            for index, format in wanted.items():
                operand = op.operands[index]
                is_done = weight_simulation(operand) or isinstance(operand.owner, quant.SimulatedTokenQuantizeOp)
                if is_done or serves(stored_format(operand), format):
                    continue
                key = operand, format.low, format.high
                if format.private or key not in shared:
                    shared[key] = simulated(operand, format)
                set_operand(op, index, shared.pop(key) if format.private else shared[key])
