"""Evaluates a Relay program into one straight line of ops. Tuples vanish, and functions are inlined."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, BlockArgument, OpResult, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from ...dialects import graph, nn
from ...dialects.base import as_value
from ...dialects.errors import Place, QuantirError
from ...dialects.limits import MAX_NESTING
from ...dialects.nn import build
from ...dialects.tensors import Array, info, is_typed, require, tensor_type
from ..binding import Binding
from ..lowering.sizes import folded, known
from ..lowering.unsupported import Unsupported
from . import syntax
from .calls import Opaque, call_op, flatten, opaque
from .inputs import Inputs
from .literals import array_of, attribute_of
from .naming import Names
from .ops.annotations import SIMULATED_QUANTIZE
from .ops.sources import SHAPE_OPS
from .scopes import Closure, Scope
from .syntax import Node
from .types import declared_type, require_result

MAX_INLINED = 100_000
"""How many expressions may be evaluated again, by calling a function more than once."""


@dataclass
class Importer:
    """Imports one function. A value is an SSA value, a closure, or a tuple of values."""

    program: syntax.Program
    file: str
    binding: Binding | None
    shapes: Mapping[str, Sequence[int]]
    builder: graph.ModelBuilder = field(default_factory=graph.ModelBuilder)
    names: Names = field(default_factory=Names)

    def __post_init__(self) -> None:
        self.globals = Scope(None)
        self.globals.values = {name: Closure(body, self.globals) for name, body in self.program.functions.items()}
        self.constants: dict[int, SSAValue] = {}
        self.inputs = Inputs(self.builder, self.names, self.binding, self.shapes)
        self.sizes: set[SSAValue] = set()
        self.active: set[syntax.Function] = set()
        self.evaluated: set[Node] = set()
        self.depth = self.repeats = 0

    def run(self, function: syntax.Function) -> ModuleOp:
        scope = Scope(self.globals)
        for parameter in function.parameters:
            with self.at(parameter):
                scope.values[parameter.name] = self.inputs.declare(parameter.name[1:], declared_type(parameter))
        self.active.add(function)
        result = self.evaluate(function.body, scope)
        with self.at(function):
            require_result(function.type if not isinstance(function.type, str) else None, result)
            outputs = list(flatten([result]))
            require(all(isinstance(output, SSAValue) for output in outputs), "the result must hold only tensors")
        self.names.assign()
        self.inputs.drop_optional(outputs)
        return self.builder.finish(outputs)

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        try:
            yield
        except (VerifyException, Unsupported) as error:
            raise QuantirError(str(error), self.place(node)) from None

    def place(self, node: Node) -> Place:
        return Place(self.file, node.line, node.column)

    def evaluate(self, node: Node, scope: Scope) -> Any:
        self.depth += 1
        self.repeats += node in self.evaluated
        self.evaluated.add(node)
        try:
            if self.depth > MAX_NESTING:
                raise VerifyException(f"the expression is nested past the limit of {MAX_NESTING} levels")
            if self.repeats > MAX_INLINED:
                raise VerifyException(f"inlining the functions goes past the limit of {MAX_INLINED:,} expressions")
            value = self._evaluate(node, scope)
        except (VerifyException, Unsupported) as error:
            raise QuantirError(str(error), self.place(node)) from None
        if node.span and isinstance(value, SSAValue) and not isinstance(value.owner, nn.ConstantOp):
            self.names.span(value, node.span)
        self.depth -= 1
        return value

    def _evaluate(self, node: Node, scope: Scope) -> Any:
        match node:
            case syntax.Reference(name=name):
                value, indices = scope.find(name)
                for index in indices:
                    value = self.item(value, index, node)
                return value
            case syntax.Call(callee=str() as name):
                return self.call(name, node, scope)
            case syntax.Call(callee=Node() as callee):
                return self.inline(self.evaluate(callee, scope), node, scope)
            case syntax.Meta():
                return self.constant(node)
            case syntax.Items(is_tuple=True):
                return tuple(self.evaluate(item, scope) for item in node.items)
            case syntax.Item():
                return self.item(self.evaluate(node.source, scope), node.index, node)
            case syntax.Body():
                return self.body(node, Scope(scope))
            case syntax.Function():
                return scope.capture(node)
            case syntax.If():
                return self.choose(node, scope)
        return self.define(array_of(node), node)

    def define(self, value: SSAValue | Array, node: Node) -> SSAValue:
        """Building a location is slow, so each op gets its own only at the end."""
        ops = graph.detached_ops([value := as_value(value)])
        self.builder.block.add_ops(ops)
        self.names.places.update(dict.fromkeys(ops, self.place(node)))
        return value

    def body(self, node: syntax.Body, scope: Scope) -> Any:
        for name, expression in node.bindings:
            require(name, "free_var may only stand outside a function")
            value = self.evaluate(expression, scope)
            if isinstance(value, OpResult) and isinstance(value.op, nn.OpaqueOp) and not value.first_use:
                value = self.reshaped(value, self.shapes.get(name[1:], self.shapes.get(expression.span or name)))
            scope = scope.bind(name, value)
            if isinstance(value, SSAValue):
                self.names.variable(value, name[1:])
        return self.evaluate(node.result, scope)

    def reshaped(self, value: OpResult, shape: Sequence[int] | None) -> SSAValue:
        """An opaque result with the shape that the user gave it, so that the ops after it can be imported."""
        if shape is None:
            return value
        type = tensor_type(shape, info(value).dtype if is_typed(value) else np.float32)
        return Rewriter.replace_value_with_new_type(value, type)

    def constant(self, node: syntax.Meta) -> SSAValue:
        require(node.kind == "relay.Constant", f"meta[{node.kind}] is no tensor")
        if node.index not in self.constants:
            if self.program.metadata:
                array = self.program.metadata.meta(node.kind, node.index)
                require(isinstance(array, np.ndarray), f"meta[{node.kind}][{node.index}] holds no array")
                self.constants[node.index] = self.define(array, node)
            else:
                type = self.program.absent_constants.get(node.index)
                require(type, "there is no #[metadata] section for this constant; save the model with `mod.astext()`")
                self.constants[node.index] = self.inputs.declare(f"constant_{node.index}", type)
        return self.constants[node.index]

    def item(self, source: Any, index: int, node: Node) -> Any:
        if isinstance(source, SSAValue) and isinstance(op := source.owner, nn.OpaqueOp) and not is_typed(source):
            type = self.result_type(declared_type(node))
            return self.define(op.rebuilt(*op.operands, output=index, type=type).result, node)
        if not isinstance(source, tuple):
            raise VerifyException(f"only a tuple has an item .{index}")
        require(0 <= index < len(source), f"a tuple of {len(source)} has no item .{index}")
        return source[index]

    def call(self, name: str, node: syntax.Call, scope: Scope) -> Any:
        operands, attributes = [], {}
        for argument in node.arguments:
            if isinstance(argument, syntax.Meta) and argument.kind.endswith("Attrs"):
                attributes = attribute_of(argument, self.program.metadata)
                require(isinstance(attributes, dict), f"meta[{argument.kind}] holds no attributes")
            else:
                operands.append(self.evaluate(argument, scope))
        attributes = attributes | {key: attribute_of(v, self.program.metadata) for key, v in node.attributes.items()}
        if name == SIMULATED_QUANTIZE:
            self.inputs.optional.update(operand for operand in operands[1:] if isinstance(operand, BlockArgument))
        try:
            result = call_op(name, operands, attributes)
        except Opaque as details:
            return self.opaque(name, operands, node, **details.args[0])
        except VerifyException as error:
            raise VerifyException(f"{name}: {error}") from None
        # Shape arithmetic is evaluated at once, so that a `dyn` op finds its attribute however long the way there.
        is_on_sizes = name in SHAPE_OPS or not self.sizes.isdisjoint(flatten(operands))
        if is_on_sizes and isinstance(result, SSAValue) and known(result := folded(result)) is not None:
            self.sizes.add(result)
        return tuple(self.define(v, node) for v in result) if isinstance(result, tuple) else self.define(result, node)

    def opaque(self, name: str, operands: Sequence[Any], node: Node, **details: Any) -> Any:
        def result(type: syntax.Type, output: int = 0) -> SSAValue:
            return self.define(opaque(name, operands, self.result_type(type), output=output, **details), node)

        type = declared_type(node)
        return tuple(map(result, type, range(len(type)), strict=True)) if isinstance(type, list) else result(type)

    def result_type(self, type: syntax.Type) -> Attribute | None:
        try:
            return (
                tensor_type(*self.inputs.dimensions.tensor(type, "result"))
                if isinstance(type, syntax.TensorType)
                else None
            )
        except Unsupported:
            return None

    def inline(self, callee: Any, node: syntax.Call, scope: Scope) -> Any:
        operands = [self.evaluate(argument, scope) for argument in node.arguments]
        if isinstance(callee, SSAValue) and not is_typed(callee):
            return self.opaque("call", [callee, *operands], node, blocked=True)
        if not isinstance(callee, Closure):
            raise VerifyException("only an op or a function can be called")
        function, inner = callee.function, Scope(callee.scope)
        if function in self.active:
            return self.opaque("recursion", operands, node, reason="loops are not supported")
        wanted = len(function.parameters)
        require(len(operands) == wanted, f"the function takes {wanted} arguments, but got {len(operands)}")
        inner.values = {parameter.name: value for parameter, value in zip(function.parameters, operands, strict=True)}
        self.active.add(function)
        result = self.evaluate(function.body, inner)
        self.active.remove(function)
        return result

    def choose(self, node: syntax.If, scope: Scope) -> Any:
        """Ops are pure, so a condition that is only known later can pick between both results."""
        condition = self.evaluate(node.condition, scope)
        require(isinstance(condition, SSAValue), "a condition must be a tensor")
        if (known := build.array_of(condition)) is not None:
            return self.evaluate(node.then if known.all() else node.otherwise, scope)

        def merge(then: Any, otherwise: Any) -> Any:
            if isinstance(then, tuple) and isinstance(otherwise, tuple) and len(then) == len(otherwise):
                return tuple(map(merge, then, otherwise, strict=False))
            values: list[Any] = [condition, then, otherwise]
            if all(isinstance(v, SSAValue) and is_typed(v) for v in values) and values[1].type == values[2].type:
                return self.define(nn.WhereOp(*values).result, node)
            return self.opaque("if", values, node, reason="its branches must give tensors of one type")

        branches = self.evaluate(node.then, scope), self.evaluate(node.otherwise, scope)
        list(flatten(branches))  # refuses tuples past the limit before they are merged
        return merge(*branches)
