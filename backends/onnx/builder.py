"""An ONNX graph under construction. A tensor in it is a name."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import ModelProto, NodeProto, ValueInfoProto, helper
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ...dialects import graph
from ...dialects.dims import Dim, Expr
from ...dialects.names import input_names, name_of, output_names
from ...dialects.nn import build
from ...dialects.tensors import Array, info
from ..expansion import Inexpressible
from ..expansion.sizes import evaluate, input_axes

OPSET, IR_VERSION = 21, 10

type Input = str | SSAValue | Array | np.generic | None
type Emitter = Callable[[Builder, Any], str | None]
"""Gives the result's tensor, or None to have the op spelled in simpler ones."""


class Builder:
    def __init__(self, function: FuncOp) -> None:
        self.function = function
        self.tensors = dict[SSAValue, str](zip(function.args, input_names(function), strict=True))
        self.nodes: list[NodeProto] = []
        self.weights: dict[str, Array] = {}
        self._ports = {*input_names(function), *output_names(function)}
        self._taken, self._counts, self._label = set(self._ports), Counter[str](), ""
        self._axes, self._dims = input_axes(function), dict[Dim, str]()
        self._small: dict[tuple[Any, ...], str] = {}

    def begin(self, op: Operation) -> None:
        """The tensors that follow are named after this op."""
        self._label = name_of(op.results[0]) or op.name.partition(".")[2]

    def _fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name

    def tensor(self, input: Input) -> str:
        if input is None or isinstance(input, str):
            return input or ""
        if isinstance(input, SSAValue):
            if input not in self.tensors:
                self.tensors[input] = self.weight(np.asarray(build.array_of(input)), name_of(input))
            return self.tensors[input]
        return self.weight(np.asarray(input))

    def weight(self, array: Array, name: str | None = None) -> str:
        key = (array.dtype, array.shape, array.tobytes()) if array.size <= 8 and not name else ()
        if not key or key not in self._small:
            self._small[key] = self._fresh(name or f"{self._label}/constant")
            self.weights[self._small[key]] = array
        return self._small[key]

    def node(self, type: str, *inputs: Input, result: int = 0, **attributes: Any) -> str:
        """Attributes that are None or empty are left out. Gives the op's result number `result`."""
        outputs = [self._fresh(f"{self._label}/{type}") for _ in range(result + 1)]
        given = {name: value for name, value in attributes.items() if value is not None and value not in ((), [])}
        names = [self.tensor(input) for input in inputs]
        while names and not names[-1]:
            names.pop()
        self.nodes.append(helper.make_node(type, names, outputs, outputs[0], **given))
        return outputs[result]

    def cast(self, x: Input, dtype: DTypeLike) -> str:
        if isinstance(x, SSAValue) and info(x).dtype == dtype:
            return self.tensor(x)
        return self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def sizes(self, dims: Sequence[Dim]) -> str:
        """An int64 vector."""
        if not any(isinstance(dim, Expr) for dim in dims):
            return self.tensor(np.array(dims, np.int64))
        return self.node("Concat", *map(self._dim, dims), axis=0)

    def reshape(self, x: Input, shape: Sequence[Dim]) -> str:
        if 0 not in shape and sum(isinstance(dim, Expr) for dim in shape) == 1:
            shape = [-1 if isinstance(dim, Expr) else dim for dim in shape]
        return self.node("Reshape", x, self.sizes(shape), allowzero=1 if 0 in shape else None)

    def floor_divide(self, lhs: Input, rhs: Input) -> str:
        """Of integers, whose Div truncates while their Mod has the divisor's sign."""
        return self.node("Div", self.node("Sub", lhs, self.node("Mod", lhs, rhs)), rhs)

    def _dim(self, dim: Dim) -> str:
        def named(name: str) -> str:
            if name not in self._axes:
                raise Inexpressible("fix the sizes of the inputs with --shape")
            value, axis = self._axes[name]
            return self.node("Shape", value, start=axis, end=axis + 1)

        def combine(function: str, left: str, right: str) -> str:
            type = {"+": "Add", "*": "Mul", "min": "Min", "max": "Max"}.get(function)
            return self.node(type, left, right) if type else self.floor_divide(left, right)

        if dim not in self._dims:
            self._dims[dim] = evaluate(dim, lambda number: self.sizes([number]), named, combine)
        return self._dims[dim]

    def model(self) -> ModelProto:
        """The model, without its weights. Where ops share a source name, the last holds that tensor."""
        made, renamed = {name for node in self.nodes for name in node.output}, dict[str, str]()
        inputs, outputs = list(map(self._port, input_names(self.function), self.function.args, strict=True)), []
        free = set(self._ports) - set(input_names(self.function))
        for name, value in zip(output_names(self.function), graph.outputs(self.function), strict=True):
            if (tensor := self.tensor(value)) not in made or tensor in renamed:
                tensor = self.node("Identity", tensor)
            renamed[tensor] = name if name in free else self._fresh(name)
            free.discard(name)
            outputs.append(self._port(renamed[tensor], value))
        for value, tensor in reversed(self.tensors.items()):
            if tensor in made and tensor not in renamed and (name := name_of(value)) and name not in self._taken:
                renamed[tensor] = self._fresh(name)
        for names in (names for node in self.nodes for names in (node.input, node.output)):
            names[:] = [renamed.get(name, name) for name in names]
        body = helper.make_graph(self.nodes, self.function.sym_name.data, inputs, outputs)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(body, opset_imports=opsets, ir_version=IR_VERSION, producer_name="quantir")

    @staticmethod
    def _port(name: str, value: SSAValue) -> ValueInfoProto:
        shape, dtype = info(value)
        dims = [str(dim) if isinstance(dim, Expr) else dim for dim in shape]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), dims)
