"""A module or function from `tvm.ir.save_json`, as the syntax tree that its text would give."""

from collections import ChainMap, Counter
from itertools import count

from ...dialects.errors import Place, QuantirError
from ...dialects.limits import MAX_NESTING
from . import syntax
from .converters import OPS
from .objects import ObjectGraph
from .syntax import Literal, Node, Program, Reference

_Known = ChainMap[int, Node]
_NAMED_CALLEES = ("Op", "relay.Constructor")
_ONE_OPERAND = {"relay.TupleGetItem": "tuple_value", "relay.If": "cond", "relay.Let": "value", "relay.Match": "data"}


def read_program(text: str, file: str) -> Program:
    graph = ObjectGraph(text, Place(file))
    with graph.checked():
        if not isinstance(graph.document, dict) or "type_key" not in str(graph.document.get("nodes", [])[:1]):
            raise QuantirError("this JSON holds no Relay; save the module with `tvm.ir.save_json`", Place(file))
        if graph.kind(graph.root) == "IRModule":
            entries = graph.items(graph.field(graph.root, "functions"))
            roots = {f"@{graph.name(name)}": root for name, root in zip(entries[::2], entries[1::2], strict=True)}
        else:
            roots = {"@main": graph.root}
        reader = _Reader(graph)
        relay = {name: root for name, root in roots.items() if graph.kind(root) == "relay.Function"}
        return Program({name: reader.function(root, ChainMap()) for name, root in relay.items()})


class _Reader:
    """Binds each expression to a variable, numbered as TVM's printer would number it."""

    def __init__(self, graph: ObjectGraph) -> None:
        self.graph = graph
        self.numbers = count()
        self.taken: Counter[str] = Counter()
        self.variables: dict[int, str] = {}
        self.types: dict[int, syntax.Type] = {}
        self.functions: dict[int, syntax.Function] = {}
        # Branches may repeat each other's expressions, but not without end.
        self.allowance = 4 * len(graph.document["nodes"])

    def function(self, index: int, known: _Known) -> syntax.Function:
        if index not in self.functions:
            graph = self.graph
            parameters = [
                Reference(
                    self.variable(each), type=self.type(graph.field(each, "type_annotation")) or self.checked(each)
                )
                for each in graph.items(graph.field(index, "params"))
            ]
            self.functions[index] = syntax.Function(parameters, self.body(graph.field(index, "body"), known))
        return self.functions[index]

    def body(self, root: int, outer: _Known) -> syntax.Body:
        if len(outer.maps) > MAX_NESTING:
            raise ValueError(f"its functions and branches are nested past the limit of {MAX_NESTING} levels")
        graph, known = self.graph, outer.new_child()
        bindings: list[tuple[str, Node]] = []
        pending, started = [(root, False)], set[int]()
        while pending:
            index, is_ready = pending.pop()
            if index in known:
                continue
            is_let = graph.kind(index) == "relay.Let"
            if not is_ready:
                self.allowance -= 1
                if index in started or self.allowance < 0:
                    raise ValueError("an expression holds itself, or branches share too many")
                started.add(index)
                pending += [(index, True), *((operand, False) for operand in reversed(self.operands(index)))]
            elif is_let and (rest := graph.field(index, "body")) not in known:
                bindings.append((self.variable(graph.field(index, "var")), known[graph.field(index, "value")]))
                pending += [(index, True), (rest, False)]
            elif is_let:
                known[index] = known[graph.field(index, "body")]
            else:
                known[index] = node = self.expression(index, known)
                if index != root and not isinstance(node, Reference | Literal):
                    bindings.append((name := f"%{next(self.numbers)}", node))
                    known[index] = Reference(name)
        return syntax.Body(bindings, known[root])

    def operands(self, index: int) -> list[int]:
        graph, kind = self.graph, self.graph.kind(index)
        if kind == "relay.Call":
            callee = graph.field(index, "op")
            return graph.items(graph.field(index, "args")) + [callee] * (graph.kind(callee) not in _NAMED_CALLEES)
        if kind == "relay.Tuple":
            return graph.items(graph.field(index, "fields"))
        return [graph.field(index, _ONE_OPERAND[kind])] if kind in _ONE_OPERAND else []

    def expression(self, index: int, known: _Known) -> Node:
        graph, kind = self.graph, self.graph.kind(index)
        operands = [known[operand] for operand in self.operands(index)]
        match kind:
            case "relay.Var":
                return Reference(self.variable(index))
            case "GlobalVar":
                return Reference(f"@{graph.name(index)}")
            case "relay.Constant":
                return Literal(graph.value(index))
            case "relay.Function":
                return self.function(index, known)
            case "relay.Tuple":
                return syntax.Items(operands, True)
            case "relay.TupleGetItem":
                node = syntax.Item(operands[0], graph.field(index, "index"))
            case "relay.If":
                branches = (self.body(graph.field(index, side), known) for side in ("true_branch", "false_branch"))
                node = syntax.If(operands[0], *branches)
            case "relay.Call" if graph.kind(callee := graph.field(index, "op")) in _NAMED_CALLEES:
                # The attributes of an op that is not known cannot be decoded, and are not needed.
                name = graph.name(callee)
                attributes = (graph.value(graph.field(index, "attrs")) if name in OPS else None) or {}
                node = syntax.Call(name, operands, {key: Literal(value) for key, value in attributes.items()})
            case "relay.Call":
                node = syntax.Call(operands[-1], operands[:-1], {})
            case _:
                node = syntax.Call(kind, operands, {})
        span = graph.field(index, "span")
        node.span = graph.string(graph.field(span, "source_name")) or None if span else None
        node.type = self.checked(index)
        return node

    def variable(self, index: int) -> str:
        """Two variables may have one name."""
        if index not in self.variables:
            hint = self.graph.name(self.graph.field(index, "vid"))
            name = hint = f"v{hint}" if hint.isdigit() or not hint else hint  # numbers belong to expressions
            while name in self.taken:
                self.taken[hint] += 1
                name = f"{hint}{self.taken[hint]}"
            self.taken[name] += 0
            self.variables[index] = f"%{name}"
        return self.variables[index]

    def checked(self, index: int) -> syntax.Type:
        return self.type(self.graph.field(index, "_checked_type_"))

    def type(self, index: int, depth: int = 0) -> syntax.Type:
        graph = self.graph
        if index not in self.types:
            self.types[index] = None
            if graph.kind(index).endswith("TensorType"):
                sizes = map(graph.value, graph.items(graph.field(index, "shape")))
                shape = tuple(size if isinstance(size, int) else None for size in sizes)
                self.types[index] = syntax.TensorType(shape, str(graph.node(index)["attrs"]["dtype"]))
            elif graph.kind(index).endswith("TupleType") and depth < MAX_NESTING:
                self.types[index] = [self.type(each, depth + 1) for each in graph.items(graph.field(index, "fields"))]
        return self.types[index]
