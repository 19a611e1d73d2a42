"""Pack constant scales and offsets at compile time.

    trans_quant_param(constant * constant / constant, constant)  ->  one UINT64 constant

The arithmetic that feeds the op folds with it; nothing else does. NaN or infinity is an error that names the index.
"""

from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ..backends import reference
from ..dialects import graph, quant
from ..dialects.base import TensorOp
from ..dialects.tensors import Array, info, is_typed


def _fold(function: FuncOp) -> None:
    ops = [op for op in function.body.block.ops if isinstance(op, TensorOp)]
    feeding: set[Operation | object] = set()
    for op in reversed(ops):
        if op in feeding or isinstance(op, quant.TransQuantParamOp):
            feeding.update([op, *(operand.owner for operand in op.operands)])
    known: dict[SSAValue, Array] = {}
    for op in ops:
        is_static = op in feeding and is_typed(op.result) and info(op.result).is_static
        if is_static and reference.is_defined(op) and all(operand in known for operand in op.operands):
            array = known[op.result] = reference.evaluate(op, [known[operand] for operand in op.operands])
            if isinstance(op, quant.TransQuantParamOp):
                known[graph.replace(op, array)] = array
    graph.remove_dead_ops(function)


@dataclass(frozen=True)
class QuantFoldTransQuantParam(ModulePass):
    name = "quant-fold-trans-quant-param"
    PROMISE: ClassVar[str] = "exact"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in graph.functions(op):
            _fold(function)
