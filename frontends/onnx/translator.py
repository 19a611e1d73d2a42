"""The walk over an ONNX graph, its constant branches and its functions."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects.errors import Place, QuantirError
from ...dialects.tensors import Tensor, is_typed, require, tensor_type
from ..lowering.importer import Declared, Importer, Results
from ..lowering.sizes import known
from ..lowering.unsupported import Unsupported
from .file import attribute_value, tensor_array
from .node import Converter, Node
from .signatures import Signatures
from .structure import bound, captures, in_order, require_few_calls, schema_of, standard_body


@dataclass(frozen=True)
class Scope:
    opsets: Mapping[str, int]
    values: ChainMap[str, SSAValue | None] = field(default_factory=ChainMap[str, SSAValue | None])
    arguments: Mapping[str, AttributeProto] = field(default_factory=dict)
    prefix: str = ""
    """Keeps the tensors of a function's calls apart."""

    def __getitem__(self, name: str) -> SSAValue | None:
        require(not name or name in self.values, f"tensor {name!r} is read, but nothing computes it")
        return self.values[name] if name else None


class Translator:
    def __init__(
        self, model: ModelProto, path: Path, converters: Mapping[str, Converter], shapes: Mapping[str, Sequence[int]]
    ) -> None:
        self.model, self.path, self.converters, self.place = model, path, converters, Place(str(path))
        self.importer, self.signatures = Importer(shapes), Signatures(shapes)
        self.functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self.declared = {port.name: port.type for port in (*model.graph.value_info, *model.graph.output)}
        self.stored_types: dict[SSAValue | None, int] = {}

    def translate(self) -> ModuleOp:
        graph, scope = self.model.graph, Scope(_opsets(self.model.opset_import))
        try:
            require_few_calls(graph, self.functions)
            weights = {tensor.name for tensor in graph.initializer}
            ports = [port for port in graph.input if port.name not in weights]
            for port, tensor in zip(ports, self.signatures.inputs(ports), strict=True):
                require(port.name not in scope.values, f"two inputs are called {port.name!r}")
                scope.values[port.name] = self.importer.input(str(port.name), tensor_type(*tensor))
            return self.importer.finish(self._graph(graph, scope), [str(port.name) for port in graph.output])
        except VerifyException as error:
            raise QuantirError(str(error), self.place) from None

    def _graph(self, graph: GraphProto, scope: Scope) -> list[SSAValue]:
        require(not graph.sparse_initializer, "sparse weights are not supported; save them as dense tensors")
        for tensor in graph.initializer:
            load, names = partial(tensor_array, tensor, self.path), [f"{scope.prefix}{tensor.name}"]
            (scope.values[tensor.name],) = self.importer.lower("Constant", load, [], names, place=self.place)
            self.stored_types[scope.values[tensor.name]] = tensor.data_type
        return self._nodes(graph.node, [port.name for port in graph.output], scope)

    def _nodes(self, nodes: Sequence[NodeProto], outputs: Sequence[str], scope: Scope) -> list[SSAValue]:
        for node in in_order(nodes):
            node = bound(node, scope.arguments)
            scope.values.update(zip(node.output, self._node(node, scope), strict=False))
        results = [value for name in outputs if (value := scope[name]) is not None]
        require(len(results) == len(outputs), "an output has no name")
        return results

    def _node(self, node: NodeProto, scope: Scope) -> list[SSAValue]:
        domain = "" if node.domain == "ai.onnx" else node.domain
        op, opset = f"{domain}.{node.op_type}" if domain else str(node.op_type), scope.opsets.get(domain, 1)
        inputs, names = [scope[name] for name in node.input], [name and f"{scope.prefix}{name}" for name in node.output]
        is_known, convert = all(value is None or is_typed(value) for value in inputs), None
        if function := self.functions.get((node.domain, node.op_type, node.overload)):
            return self._named(self._call(function, node, inputs, scope), names)
        if op == "If" and inputs and (condition := known(inputs[0])) is not None:
            return self._named(self._branch(node, bool(condition.all()), scope), names)
        if op in self.converters:
            convert = partial(self._convert, self.converters[op], node, inputs, opset)
        elif op == "If":
            convert = _undecided
        elif is_known and (function := self._standard_body(node, inputs, opset)):
            return self._named(self._call(function, node, inputs, scope), names)
        operands = [*inputs, *(scope[name] for name in captures(node))]
        declared = partial(self._declared, node, inputs, opset, names)
        return self.importer.lower(op, convert, operands, names, declared, self.place)

    def _named(self, values: Sequence[SSAValue], names: Sequence[str]) -> list[SSAValue]:
        return [self.importer.named(value, name, self.place) for value, name in zip(values, names, strict=False)]

    def _convert(self, converter: Converter, node: NodeProto, inputs: list[SSAValue | None], opset: int) -> Results:
        attributes = {attribute.name: attribute_value(attribute, self.path) for attribute in node.attribute}
        view = Node(inputs, attributes, opset, node.output, [self.stored_types.get(x, 0) for x in inputs])
        results = converter(view)
        for name in sorted(attributes.keys() - view.asked):
            declared = schema.attributes.get(name) if (schema := schema_of(node, opset)) else None
            default = declared.default_value if declared else AttributeProto()
            if not default.name or attribute_value(default, self.path) != attributes[name]:
                raise Unsupported(f"its {name} is {attributes[name]!r}")
        return results

    def _branch(self, node: NodeProto, condition: bool, scope: Scope) -> list[SSAValue]:
        branch, graphs = "then_branch" if condition else "else_branch", {a.name: a.g for a in node.attribute}
        require(branch in graphs, f"an If has no {branch}")
        return self._graph(graphs[branch], replace(scope, values=scope.values.new_child()))

    def _call(
        self, function: FunctionProto, node: NodeProto, inputs: list[SSAValue | None], outer: Scope
    ) -> list[SSAValue]:
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        arguments = {attribute.name: attribute for attribute in (*function.attribute_proto, *node.attribute)}
        prefix = f"{outer.prefix}{next(filter(None, node.output), '')}/"
        opsets = {**outer.opsets, **_opsets(function.opset_import)}
        scope = Scope(opsets, ChainMap(values), arguments, prefix)
        self._nodes(function.node, [], scope)
        wanted = zip(function.output, node.output, strict=False)
        # A body may leave out the results that its caller does not name, which the first one then stands for.
        return self._nodes([], [inner if name else function.output[0] for inner, name in wanted], scope)

    def _standard_body(self, node: NodeProto, inputs: list[SSAValue | None], opset: int) -> FunctionProto | None:
        schema = schema_of(node, opset)
        try:
            return schema and standard_body(schema, node, opset, [self.signatures.proto(x) for x in inputs])
        except ValueError, RuntimeError, IndexError:
            return None

    def _declared(
        self, node: NodeProto, inputs: list[SSAValue | None], opset: int, names: list[str], index: int
    ) -> Declared:
        """What the op's schema infers, which keeps our dimensions, or else what the file says."""
        schema = schema_of(node, opset)
        inferred = self.signatures.inferred(schema, node, inputs) if schema else {}
        protos = inferred.get(node.output[index]), self.declared.get(names[index])
        found = [self.signatures.declared(names[index], proto) for proto in protos if proto is not None]
        return max(found, key=lambda type: (isinstance(type, Tensor), type is not None), default=None)


def _undecided() -> Results:
    raise Unsupported("its condition is computed at run time")


def _opsets(imports: Sequence[OperatorSetIdProto]) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in imports}
