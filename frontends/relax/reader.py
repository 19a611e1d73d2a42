"""Walks a Relax function binding by binding. Tuples vanish, and functions are inlined."""

import operator
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import tvm
from tvm import relax, tirx
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects.base import as_value
from ...dialects.dims import maximum, minimum, symbol
from ...dialects.errors import QuantirError
from ...dialects.limits import MAX_NESTING
from ...dialects.nn import build
from ...dialects.tensors import Tensor, as_shape, info, is_typed, may_match, tensor_type
from ..binding import Binding
from ..lowering.importer import Importer
from ..lowering.sizes import known
from ..lowering.unsupported import Unsupported, support
from ..relay.calls import flatten
from ..relay.converters import convert, element
from .ops import OPS

_ARITHMETIC = {
    tirx.Add: operator.add,
    tirx.Sub: operator.sub,
    tirx.Mul: operator.mul,
    tirx.Min: minimum,
    tirx.Max: maximum,
    tirx.FloorDiv: operator.floordiv,
    tirx.Div: operator.floordiv,
    tirx.FloorMod: operator.mod,
}


class Reader:
    """A value is an SSA value, a number or dimension, a list of those for a shape, or a tuple of values."""

    def __init__(self, functions: Mapping[str, Any], binding: Binding | None) -> None:
        self.functions, self.binding, self.importer = functions, binding, Importer()
        self.values: dict[Any, Any] = {}
        self.names: dict[str, int] = {}
        self.depth = 0

    def run(self, function: Any) -> ModuleOp:
        for parameter in function.params:
            name = self.unique(parameter.name)
            try:
                self.values[parameter] = self.parameter(name, parameter.ty)
            except (Unsupported, VerifyException) as error:
                raise QuantirError(f"parameter '{name}' cannot be imported: {error}") from None
        outputs = list(flatten([self.evaluate(function.body)]))
        if not all(isinstance(output, SSAValue) for output in outputs):
            raise QuantirError("the function must return only tensors")
        return self.importer.finish(outputs)

    def unique(self, name: str) -> str:
        self.names[name] = count = self.names.get(name, -1) + 1
        return f"{name}#{count}" if count else name

    def parameter(self, name: str, type: Any) -> SSAValue:
        if not isinstance(type, relax.TensorType) or type.ndim < 0:
            raise Unsupported("it is no tensor of known rank")
        sizes = getattr(type.shape, "values", None) or [tirx.Var(name, "int64") for _ in range(type.ndim)]
        for size in sizes:
            if isinstance(size, tirx.Var) and size not in self.values:
                self.values[size] = symbol(re.sub(r"^(?=\d)|\W", "_", self.unique(size.name), flags=re.ASCII))
        tensor = Tensor(tuple(map(self.evaluate, sizes)), element(type.dtype))
        if self.binding and (array := self.binding.take(name, tensor)) is not None:
            return self.importer.define(array, [name])
        return self.importer.input(name, tensor_type(*tensor))

    def evaluate(self, expression: Any, name: str = "") -> Any:
        match expression:
            case relax.Var():
                support(expression in self.values, f"its size '{expression.name}' is computed at run time")
                return self.values[expression]
            case tirx.IntImm() | tirx.FloatImm() | tvm.ir.StringImm():
                return expression.value
            case tvm.ir.GenericConst():
                return self.constant(expression)
            case relax.ShapeExpr():
                return [self.evaluate(size) for size in expression.values]
            case relax.Tuple():
                return tuple(self.evaluate(field) for field in expression.fields)
            case relax.TupleGetItem():
                return self.evaluate(expression.tuple_value)[expression.index]
            case relax.SeqExpr():
                return self.sequence(expression)
            case relax.GlobalVar():
                return self.functions.get(expression.name_hint)
            case relax.Function():
                return expression
            case tirx.Cast():
                return self.evaluate(expression.value)
            case relax.Call() if not tvm.ir.is_prim_expr(expression):
                return self.call(expression, name)
            case relax.If():
                return self.lower("if", None, [self.evaluate(expression.cond)], expression.ty, name)
        support(type(expression) in _ARITHMETIC, f"it takes a {type(expression).__name__}")
        return _ARITHMETIC[type(expression)](self.evaluate(expression.a), self.evaluate(expression.b))

    def constant(self, expression: Any) -> SSAValue:
        if expression not in self.values:
            self.values[expression] = build.constant(expression.value.numpy())
        return self.values[expression]

    def sequence(self, expression: Any) -> Any:
        for binding in (binding for block in expression.blocks for binding in block.bindings):
            self.values[binding.var] = value = self.evaluate(binding.value, self.unique(binding.var.name))
            if isinstance(binding, relax.MatchCast):
                self.bind_sizes(binding.ty, value)
        return self.evaluate(expression.body)

    def bind_sizes(self, type: Any, value: Any) -> None:
        """A type defines the size variables that it mentions first."""
        shape = type.shape if isinstance(type, relax.TensorType) else type
        sizes = info(value).shape if isinstance(value, SSAValue) and is_typed(value) else value
        if isinstance(sizes, list | tuple):
            for pattern, size in zip(getattr(shape, "values", None) or (), sizes, strict=False):
                if isinstance(pattern, tirx.Var):
                    self.values[pattern] = size

    def call(self, call: Any, name: str) -> Any:
        op = getattr(call.op, "name", "").removeprefix("relax.")
        if not isinstance(call.op, tvm.ir.Op):
            return self.inline(call, name)
        operands: list[Any] = []
        reasons = []
        for argument in call.args:
            try:
                operands.append(self.evaluate(argument))
            except Unsupported as reason:
                reasons.append(reason)
        if op == "shape_of" and is_typed(operands[0]):
            return list(info(operands[0]).shape)
        if op == "tensor_to_shape" and (sizes := known(operands[0])) is not None:
            return list(as_shape(sizes.flat))

        def run() -> Any:
            for reason in reasons:
                raise reason
            return convert(OPS[op], operands, _attributes(call.attrs))

        return self.lower(op, run if op in OPS else None, operands, call.ty, name)

    def inline(self, call: Any, name: str) -> Any:
        function = self.evaluate(call.op) if isinstance(call.op, relax.Var | relax.GlobalVar) else None
        operands = [self.evaluate(argument) for argument in call.args]
        if not isinstance(function, relax.Function) or self.depth == MAX_NESTING:
            return self.lower("call", None, operands, call.ty, name)
        for parameter, value in zip(function.params, operands, strict=True):
            self.values[parameter] = value
            self.bind_sizes(parameter.ty, value)
        self.depth += 1
        result = self.evaluate(function.body)
        self.depth -= 1
        return result

    def lower(self, op: str, run: Any, operands: Sequence[Any], type: Any, name: str) -> Any:
        is_tuple = isinstance(type, relax.TupleType)
        declared = [self.declared(field) for field in getattr(type, "fields", [type])]
        names = [f"{name}.{index}" for index in range(len(declared))] if is_tuple else [name]
        tensors = [value for value in flatten(operands) if isinstance(value, SSAValue)]
        values = self.importer.lower(op, run and partial(_checked, run, declared), tensors, names, declared)
        return tuple(values) if is_tuple else values[0]

    def declared(self, type: Any) -> Tensor | None:
        if not isinstance(type, relax.TensorType) or not isinstance(type.shape, relax.ShapeExpr):
            return None
        try:
            return Tensor(tuple(self.evaluate(type.shape)), element(type.dtype))
        except Unsupported:
            return None


def _checked(run: Any, declared: Sequence[Tensor | None]) -> list[SSAValue]:
    """TVM knows each result's type. Ours must agree, or the op means something else than it does here."""
    results = run()
    values = list(map(as_value, results if isinstance(results, Sequence) else [results]))
    for tensor, found in zip(declared, map(info, values), strict=False):
        agree = tensor is None or (tensor.dtype == found.dtype and may_match(tensor.shape, found.shape))
        support(agree, f"its result is {tensor}, not {found}")
    return values


def _attributes(attrs: Any) -> dict[str, Any]:
    fields = () if attrs is None else type(attrs).__tvm_ffi_type_info__.fields
    return {field.name: _plain(getattr(attrs, field.name)) for field in fields}


def _plain(value: Any) -> Any:
    if isinstance(value, tvm.ir.Array):
        return [_plain(item) for item in value]
    if isinstance(value, tirx.IntImm | tirx.FloatImm):
        return value.value
    return value if value is None or isinstance(value, int | float) else str(value)
