"""An exported program, in torch's JSON schema, as a model."""

from collections.abc import Callable, Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp

from ...dialects.errors import Place, QuantirError
from ...dialects.tensors import Array, Tensor, tensor_type
from ..lowering.importer import Importer
from ..lowering.unsupported import Unsupported
from .aliasing import Variable
from .naming import Names
from .node import Node, result_names, tensor_names
from .ops import OPS, writes_in_place
from .schema import Json, Sizes

_STORED = {"parameter": "parameter_name", "buffer": "buffer_name", "tensor_constant": "tensor_constant_name"}
_INLINED = ("wrap_with_set_grad_enabled", "wrap_with_autocast")
_STATEFUL = "the model changes its own {}, so it is no function of its inputs; export it in eval mode, without a cache"


def import_program(
    program: Json,
    tensor: Callable[[str], Array],
    shapes: Mapping[str, Sequence[int]] | None = None,
    place: Place | None = None,
) -> ModuleOp:
    """`tensor` gives a parameter, buffer or constant by its name."""
    graph, signature = program["graph"], program["signature"]
    specs = [next(iter(spec.items())) for spec in signature["input_specs"]]
    inputs = {
        name: graph["tensor_values"][name]
        for kind, spec in specs
        if kind == "user_input"
        for name in tensor_names(spec["arg"])
    }
    reader = _Reader(Importer(shapes), Sizes(inputs), Names(list(inputs)), place)
    variables: dict[str, Variable] = {}

    def declared(name: str, role: str) -> Tensor:
        try:
            return reader.sizes.tensor(graph["tensor_values"][name])
        except Unsupported as reason:
            raise QuantirError(f"{role} is not supported: {reason}", place) from None

    for name in inputs:
        variables[name] = Variable(reader.importer.input(name, tensor_type(*declared(name, f"input {name!r}"))))
    used = {name for node in graph["nodes"] for input in node["inputs"] for name in tensor_names(input["arg"])}
    used.update(name for output in graph["outputs"] for name in tensor_names(output))
    for kind, spec in specs:
        if kind in _STORED and (name := spec["arg"]["name"]) in used:
            source = spec[_STORED[kind]]
            declared(name, f"tensor {source!r}")
            variables[name] = Variable(reader.importer.define(tensor(source), [reader.names.unique(source)], place))
            reader.state[variables[name]] = source
    results = []
    for output, spec in zip(reader.run(graph, variables), signature["output_specs"], strict=True):
        for kind in {"buffer_mutation", "parameter_mutation"} & spec.keys():
            raise QuantirError(_STATEFUL.format(kind.removesuffix("_mutation")), place)
        results += [variable.read() for variable in output if "user_output" in spec]
    if not results:
        raise QuantirError("the model returns no tensor", place)
    return reader.importer.finish(results)


class _Reader:
    def __init__(self, importer: Importer, sizes: Sizes, names: Names, place: Place | None) -> None:
        self.importer, self.sizes, self.names, self.place = importer, sizes, names, place
        self.state: dict[Variable, str] = {}

    def run(self, graph: Json, variables: dict[str, Variable], after: Json | None = None) -> list[list[Variable]]:
        """The tensors in each of the graph's outputs."""
        nodes = list(filter(self._is_needed, graph["nodes"]))
        arguments = [*graph["outputs"], *(input["arg"] for node in nodes for input in node["inputs"])]
        used = {name for argument in arguments for name in tensor_names(argument)}
        for node, following in zip(nodes, [*nodes[1:], after], strict=False):
            if node["target"].endswith(_INLINED):
                results = self._inline(node, variables, following)
            else:
                results = self._lower(Node(node, graph, self.sizes, variables), following, used)
            variables.update(zip(result_names(node), results, strict=True))
        return [[variables[name] for name in tensor_names(output)] for output in graph["outputs"]]

    def _is_needed(self, node: Json) -> bool:
        """False for a node that makes only a size or a check. Sizes are read from the graph's own table of them."""
        if result_names(node) or node["target"].endswith(_INLINED):
            return True
        reads_tensors = any(name for input in node["inputs"] for name in tensor_names(input["arg"]))
        makes_numbers = any("as_none" not in output for output in node["outputs"])
        if reads_tensors and not makes_numbers and not node["target"].startswith("torch.ops.aten._assert"):
            raise QuantirError(f"{node['target']} works only by side effect, which is not supported", self.place)
        return False

    def _inline(self, node: Json, variables: dict[str, Variable], following: Json | None) -> list[Variable]:
        arguments = [input["arg"] for input in node["inputs"]]
        body = next(argument["as_graph"]["graph"] for argument in arguments if "as_graph" in argument)
        inner, outer = (
            [name for item in items for name in tensor_names(item)] for items in (body["inputs"], arguments)
        )
        scope = {name: variables[given] for name, given in zip(inner, outer, strict=True)}
        return [variable for output in self.run(body, scope, following) for variable in output]

    def _lower(self, node: Node, following: Json | None, used: set[str]) -> list[Variable]:
        names = self.names.of(node.json, following, node.results)
        wanted = [
            own[0] if not index or result in used else ""
            for index, (result, own) in enumerate(zip(node.results, names, strict=True))
        ]
        convert = node.convert if node.key in OPS else None
        values = self.importer.lower(node.op, convert, node.values, wanted, node.declared, self.place)
        self.importer.define(values[0], names[0][1:])
        if writes_in_place(node.op):
            if (owner := node.operands[0].write(values[0])) in self.state:
                raise QuantirError(_STATEFUL.format(f"tensor {self.state[owner]!r}"), self.place)
            return [node.operands[0], *map(Variable, values[1:])]
        return [Variable(value, node.origin(index, value)) for index, value in enumerate(values)]
