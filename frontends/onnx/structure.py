"""How an ONNX graph's nodes depend on each other, and the bodies of the ops that are functions."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TypeProto, defs
from xdsl.utils.exceptions import VerifyException

from ...dialects.limits import MAX_NESTING
from ...dialects.tensors import require

MOST_CALLED_NODES = 1_000_000
"""Functions that call each other can make a small file stand for any number of nodes."""


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH]


def captures(node: NodeProto) -> list[str]:
    """The outer tensors that the node's subgraphs read."""
    names: dict[str, None] = {}
    for graph in subgraphs(node):
        own = {port.name for port in (*graph.input, *graph.initializer)} | {n for op in graph.node for n in op.output}
        read = [name for op in graph.node for name in (*op.input, *captures(op))] + [port.name for port in graph.output]
        names |= dict.fromkeys(name for name in read if name and name not in own)
    return list(names)


def in_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """Each node after those that it reads. ONNX demands that order, but edited files often lack it."""
    nodes = list(nodes)
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = [[producers[name] for name in (*node.input, *captures(node)) if name in producers] for node in nodes]
    if all(earlier < index for index, needed in enumerate(needs) for earlier in needed):
        return nodes
    try:
        return [nodes[index] for index in TopologicalSorter(dict(enumerate(needs))).static_order()]
    except CycleError as error:
        raise VerifyException(f"tensor {nodes[error.args[1][0]].output[0]!r} is computed from itself") from None


def schema_of(node: NodeProto, opset: int) -> defs.OpSchema | None:
    try:
        return defs.get_schema(node.op_type, opset, node.domain)
    except defs.SchemaError, TypeError:
        return None


def standard_body(schema: Any, node: NodeProto, opset: int, types: Sequence[TypeProto]) -> FunctionProto | None:
    """The function by which ONNX itself defines the node."""

    def nearest(versions: Sequence[int]) -> int:
        return max((version for version in versions if version <= opset), default=min(versions))

    if versions := schema.context_dependent_function_opset_versions:
        arguments = node.SerializeToString(), [type.SerializeToString() for type in types]
        body = schema.get_context_dependent_function_with_opset_version(nearest(versions), *arguments)
    elif versions := schema.function_opset_versions:
        body = schema.get_function_with_opset_version(nearest(versions))
    else:
        return None
    function = FunctionProto.FromString(body)
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.name)
    return function if function.output else None


def bound(node: NodeProto, arguments: Mapping[str, AttributeProto]) -> NodeProto:
    """A node of a function's body, with the caller's attributes in place of references to them."""
    if not any(attribute.ref_attr_name for attribute in node.attribute):
        return node
    result = NodeProto(op_type=node.op_type, domain=node.domain, input=node.input, output=node.output)
    for attribute in node.attribute:
        if (source := arguments.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute) is not None:
            result.attribute.append(source)
            result.attribute[-1].name = attribute.name
    return result


def require_few_calls(graph: GraphProto, functions: Mapping[tuple[str, str, str], FunctionProto]) -> None:
    """`functions` are by domain, name and overload."""
    sizes: dict[tuple[str, str, str], tuple[int, int]] = {}
    too_deep = f"functions or branches nest past the limit of {MAX_NESTING}"

    def measure(nodes: Sequence[NodeProto], depth: int) -> tuple[int, int]:
        """How many nodes they stand for, and in how many levels."""
        require(depth <= MAX_NESTING, too_deep)
        parts = [(len(nodes) * bool(depth), 0)]
        for node in nodes:
            if (key := (node.domain, node.op_type, node.overload)) in functions:
                sizes[key] = sizes.get(key) or measure(functions[key].node, depth + 1)
                parts.append(sizes[key])
            parts += [measure(inner.node, depth + 1) for inner in subgraphs(node)]
        return sum(count for count, _ in parts), 1 + max(levels for _, levels in parts)

    count, levels = measure(graph.node, 0) if functions else (0, 0)
    require(levels <= MAX_NESTING, too_deep)
    require(count <= MOST_CALLED_NODES, f"its functions expand past the limit of {MOST_CALLED_NODES:,} nodes")
