"""The types that an ONNX file declares for its tensors, or that an op's schema infers."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import onnx
from onnx import NodeProto, TypeProto, ValueInfoProto, checker, helper, shape_inference
from onnx.defs import OpSchema
from xdsl.ir import SSAValue

from ...dialects.dims import Dim, Expr
from ...dialects.nn import build
from ...dialects.tensors import Tensor, info, is_typed, require
from ..lowering.importer import Declared
from ..lowering.sizes import MOST_ELEMENTS
from ..lowering.symbols import Symbols
from .file import type_name
from .node import DTYPES

_UNNAMED = re.compile(r"\W*|-1|none|unknown|dynamic", re.IGNORECASE)
"""What exporters write for any dynamic dimension, without meaning that two of them are equal."""


class Signatures:
    def __init__(self, shapes: Mapping[str, Sequence[int]]) -> None:
        self.shapes, self.symbols = shapes, Symbols()

    def inputs(self, ports: Sequence[ValueInfoProto]) -> list[Tensor]:
        """A size that `shapes` gives to a named dimension holds wherever that name stands."""
        for port in ports:
            for axis, size in zip(
                range(len(port.type.tensor_type.shape.dim)), self.shapes.get(port.name, ()), strict=False
            ):
                self.symbols.by_label.setdefault(_label(port.name, port.type, axis), size)
        return [self._input(port) for port in ports]

    def _input(self, port: ValueInfoProto) -> Tensor:
        kind = port.type.WhichOneof("value")
        held = type_name(port.type.tensor_type.elem_type) if kind == "tensor_type" else kind
        declared = self.declared(port.name, port.type)
        require(declared is not None, f"input {port.name!r} has type {held}, which is not supported")
        if isinstance(declared, Tensor):
            return declared
        require(port.name in self.shapes, f"input {port.name!r} has no shape; give it one with --shape")
        return Tensor(tuple(self.shapes[port.name]), DTYPES[port.type.tensor_type.elem_type])

    def declared(self, name: str, type: TypeProto) -> Declared:
        tensor = type.tensor_type
        if tensor.elem_type not in DTYPES or not tensor.HasField("shape"):
            return DTYPES.get(tensor.elem_type)
        shape = (
            dim.dim_value
            if dim.HasField("dim_value") and dim.dim_value >= 0
            else self.symbols[_label(name, type, axis)]
            for axis, dim in enumerate(tensor.shape.dim)
        )
        return Tensor(tuple(shape), DTYPES[tensor.elem_type])

    def proto(self, value: SSAValue | None) -> TypeProto:
        if value is None or not is_typed(value):
            return TypeProto()
        shape, dtype = info(value)
        return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), list(map(self._dim, shape)))

    def _dim(self, dim: Dim) -> int | str:
        if not isinstance(dim, Expr):
            return dim
        self.symbols.by_label[label := f"({dim})"] = dim
        return label

    def inferred(self, schema: OpSchema, node: NodeProto, inputs: Sequence[SSAValue | None]) -> dict[str, TypeProto]:
        """The types of a node's results, as far as its schema knows them."""
        given = {name: value for name, value in zip(node.input, inputs, strict=True) if value is not None}
        arrays = {name: build.array_of(value) for name, value in given.items()}
        data = {
            n: onnx.numpy_helper.from_array(a) for n, a in arrays.items() if a is not None and a.size <= MOST_ELEMENTS
        }
        types = {name: self.proto(value) for name, value in given.items()}
        with suppress(shape_inference.InferenceError, checker.ValidationError, ValueError, RuntimeError):
            return shape_inference.infer_node_outputs(schema, node, types, data)
        return {}


def _label(tensor: str, type: TypeProto, axis: int) -> str:
    label = str(type.tensor_type.shape.dim[axis].dim_param)
    return f"{tensor}_{axis}" if _UNNAMED.fullmatch(label) else label
