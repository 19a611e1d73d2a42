"""The registry of NumPy definitions, and the loop that runs a function with them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from ...dialects import cpu
from ...dialects.names import error_at
from ...dialects.tensors import Array, info

type Observer = Callable[[SSAValue, Array], None]

_DEFINITIONS: dict[type[Operation], Callable[..., Any]] = {}


def define[Definition: Callable[..., Any]](*ops: type[Operation]) -> Callable[[Definition], Definition]:
    """Register `function(op, *operand_arrays)` as what these ops compute. Its result is cast to the op's type."""

    def register(function: Definition) -> Definition:
        _DEFINITIONS.update(dict.fromkeys(ops, function))
        return function

    return register


def is_defined(op: Operation) -> bool:
    return type(op) in _DEFINITIONS or isinstance(op, cpu.KernelOp)


def evaluate(op: Operation, operands: Sequence[Array]) -> Array:
    """The result of an op whose shapes are static."""
    if type(op) not in _DEFINITIONS:
        raise error_at(op, "has no NumPy definition, so it cannot run; give it one with `reference.define`")
    result = info(op.results[0])
    with np.errstate(all="ignore"):
        array = np.asarray(_DEFINITIONS[type(op)](op, *operands)).astype(result.dtype, copy=False)
    if array.shape != result.shape:
        raise error_at(op, f"its NumPy definition gave shape {list(array.shape)}, not {list(result.shape)}")
    return array


def run(function: FuncOp, inputs: Sequence[Array], observe: Observer | None = None) -> list[Array]:
    """Run a function whose shapes are static. `observe` sees every tensor as it is made."""
    return _run_block(function.body.block, inputs, observe)


def _run_block(block: Block, inputs: Sequence[Array], observe: Observer | None) -> list[Array]:
    *body, end = block.ops
    last_user = {operand: op for op in block.ops for operand in op.operands}
    live: dict[SSAValue, Array] = {}

    def keep(values: Sequence[SSAValue], arrays: Sequence[Array]) -> None:
        for value, array in zip(values, arrays, strict=True):
            if observe:
                observe(value, array)
            if value in last_user:
                live[value] = array

    keep(block.args, inputs)
    for op in body:
        operands = [live[operand] for operand in op.operands]
        is_kernel = isinstance(op, cpu.KernelOp)
        keep(op.results, _run_block(op.body.block, operands, None) if is_kernel else [evaluate(op, operands)])
        for operand in op.operands:
            if last_user[operand] is op:
                live.pop(operand, None)
    return [live[operand] for operand in end.operands]
