"""Taking quantization back from a tensor or a layer."""

import numpy as np
from xdsl.ir import Operation, SSAValue

from ...dialects import nn
from ...dialects.names import add_names, names_of
from ...dialects.nn.build import array_of, constant
from .marks import Simulation, bypass, readers, set_operand, unmarked
from .weights import LAYERS, weight_simulation


def float_operand(operand: SSAValue) -> SSAValue:
    """The float tensor behind an operand's marks, or a weight without its spread."""
    if not isinstance(operand.owner, nn.DivOp) or not (simulation := weight_simulation(operand)):
        return unmarked(operand)
    weight = constant(np.asarray(array_of(simulation.input)) / array_of(operand.owner.rhs))
    add_names(weight, names_of(simulation.input))
    return weight


def keep_float(op: Operation) -> None:
    for index, operand in enumerate(op.operands):
        set_operand(op, index, float_operand(operand))


def widen(simulation: Simulation) -> None:
    """Leave a tensor in float, and with it the layers that read it."""
    for op, _ in list(readers(simulation.result)):
        if isinstance(op, (*LAYERS, nn.AttentionOp)):
            keep_float(op)
    bypass(simulation)
