"""Reading and writing the marks that stand between a float graph's ops."""

from collections.abc import Iterator

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from ...dialects import graph, quant
from ...dialects.base import Operand, TensorOp
from ...dialects.nn.build import array_of
from ...dialects.tensors import Array, info

Simulation = quant.SimulatedQuantizeOp
MARKS = (Simulation, quant.SimulatedTokenQuantizeOp, quant.MarkOp)


def tensor_ops(function: FuncOp) -> list[TensorOp]:
    return [op for op in function.body.block.ops if isinstance(op, TensorOp)]


def is_float(value: SSAValue) -> bool:
    return info(value).dtype.kind == "f"


def unmarked(value: SSAValue) -> SSAValue:
    while isinstance(value.owner, MARKS):
        value = value.owner.input
    return value


def simulation_of(value: SSAValue) -> Simulation | None:
    """The simulation that gave `value`, seen through the partition's marks."""
    while isinstance(value.owner, quant.MarkOp):
        value = value.owner.input
    return value.owner if isinstance(value.owner, Simulation) else None


def simulations(function: FuncOp) -> list[Simulation]:
    return [op for op in function.body.block.ops if isinstance(op, Simulation)]


def readers(value: SSAValue) -> Iterator[tuple[Operation, int]]:
    """The ops that use `value`, seen through the partition's marks, each with the operand's index."""
    pending = [value]
    while pending:
        for use in list(pending.pop().uses):
            if isinstance(use.operation, quant.MarkOp):
                pending.append(use.operation.result)
            else:
                yield use.operation, use.index


def sole_user(value: SSAValue) -> Operation | None:
    return value.first_use.operation if value.first_use and value.has_one_use() else None


def set_operand(op: Operation, index: int, value: Operand) -> None:
    """Change an operand, or add one, in place: statistics know tensors by identity."""
    op.set_operands([*op.operands[:index], graph.insert(value, InsertPoint.before(op)), *op.operands[index + 1 :]])


def bind(simulation: Simulation, scale: Array, zero_point: Array | int = 0) -> None:
    set_operand(simulation, 1, np.asarray(scale, np.float32))
    set_operand(simulation, 2, np.asarray(zero_point, np.int32))


def bound_scale(simulation: Simulation | None) -> Array | None:
    return array_of(simulation.mapping[0]) if simulation and simulation.mapping else None


def simulate(value: SSAValue, low: int, high: int, kind: str, ties: str) -> Simulation:
    return Simulation(value, kind=kind, min=low, max=high, ties=ties)


def bypass(op: Operation) -> None:
    """Remove a mark."""
    op.results[0].replace_all_uses_with(op.operands[0])
    op.detach()
    op.erase()


def after(value: SSAValue) -> InsertPoint:
    return InsertPoint.after(value.owner) if isinstance(value.owner, Operation) else InsertPoint.at_start(value.owner)
