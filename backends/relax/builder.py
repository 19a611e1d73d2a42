"""The Relax counterparts of a function's values and dimensions."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tvm import relax, tirx
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ...dialects.base import TensorOp
from ...dialects.dims import Dim
from ...dialects.errors import QuantirError
from ...dialects.names import input_names
from ...dialects.nn import build
from ...dialects.tensors import info
from ..expansion.sizes import evaluate, input_axes

_ARITHMETIC = {"+": operator.add, "*": operator.mul, "//": operator.floordiv, "min": tirx.min, "max": tirx.max}


class Builder:
    def __init__(self, function: FuncOp) -> None:
        self.blocks = relax.BlockBuilder()
        self.symbols = {name: tirx.Var(name, "int64") for name in input_axes(function)}
        self.parameters = [
            relax.Var(name, self.type(argument))
            for name, argument in zip(input_names(function), function.args, strict=True)
        ]
        self.expressions: dict[SSAValue, Any] = dict(zip(function.args, self.parameters, strict=True))

    def emit(self, op: TensorOp, emitter: Callable[..., Any]) -> bool:
        if (result := emitter(self, op, *map(self.expression, op.operands))) is None:
            return False
        result = self.blocks.emit(result)
        if not info(op.result).is_static and str(result.ty) != str(self.type(op.result)):
            # Relax cannot always prove that two ways to a dynamic size agree, and then forgets the shape.
            result = self.blocks.match_cast(result, self.type(op.result))
        self.expressions[op.result] = result
        return True

    def expression(self, value: SSAValue) -> Any:
        if value not in self.expressions:
            self.expressions[value] = relax.const(np.array(build.array_of(value), order="C"), info(value).dtype.name)
        return self.expressions[value]

    def type(self, value: SSAValue) -> Any:
        return relax.TensorType(self.shape(info(value).shape), info(value).dtype.name)

    def shape(self, dims: Sequence[Dim]) -> Any:
        return relax.ShapeExpr([self.size(dim) for dim in dims])

    def size(self, dim: Dim) -> Any:
        return evaluate(dim, lambda n: tirx.IntImm("int64", n), self._symbol, lambda f, *x: _ARITHMETIC[f](*x))

    def _symbol(self, name: str) -> Any:
        if name not in self.symbols:
            raise QuantirError(f"Relax needs an input axis that is exactly '{name}'; fix the shapes with --shape")
        return self.symbols[name]
