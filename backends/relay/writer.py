"""The text of a Relay function, built call by call."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ...dialects import graph, quant
from ...dialects.dims import Dim, Expr
from ...dialects.names import input_names, name_of
from ...dialects.nn import build
from ...dialects.tensors import Array, Tensor, info
from ..expansion import Inexpressible
from ..expansion.sizes import evaluate, input_axes
from .metadata import Metadata

EMITTERS: dict[type[Operation], Callable[..., str | None]] = {}
"""`emitter(writer, op)` gives the variable that holds the op's result, or None to have the op expanded."""

_SUFFIXES = {"int32": "", "int64": "i64", "float32": "f", "float64": "f64"}
_KEYWORDS = "let|fn|def|if|else|type|match|extern|free_var|ref|ref_read|ref_write|meta|True|False"
_ARITHMETIC = {"+": "add", "*": "multiply", "//": "floor_divide", "min": "minimum", "max": "maximum"}


def emits[Emitter: Callable[..., str | None]](*ops: type[Operation]) -> Callable[[Emitter], Emitter]:
    def register(emitter: Emitter) -> Emitter:
        EMITTERS.update(dict.fromkeys(ops, emitter))
        return emitter

    return register


class Writer:
    def __init__(self, function: FuncOp) -> None:
        self.function, self.metadata = function, Metadata()
        self.calls: list[str] = []
        self.results: dict[str, SSAValue] = {}
        self.texts: dict[SSAValue, str] = dict(zip(function.args, _variables(input_names(function)), strict=True))
        self.sizes: dict[Dim, str] = {}
        # By name, since a tensor keeps its names when its op is expanded.
        self.scales = {
            name_of(op.result): build.array_of(scale)
            for op in function.body.block.ops
            if isinstance(op, quant.SaturatingOp) and isinstance(scale := getattr(op, "scale", None), SSAValue)
        }

    def bind(self, value: SSAValue, text: str | None) -> bool:
        if text is not None:
            self.texts[value], self.results[text] = text, value
        return text is not None

    def call(self, op: str, *operands: Any, **attributes: Any) -> str:
        """An operand is a value, an array, a tuple of those, or text."""
        arguments = [*map(self.text, operands), *(f"{name}={_attribute(value)}" for name, value in attributes.items())]
        self.calls.append(f"{op}({', '.join(arguments)})")
        return f"%{len(self.calls) - 1}"

    def text(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        if isinstance(operand, tuple):
            return f"({', '.join(map(self.text, operand))}{',' * (len(operand) == 1)})"
        if not isinstance(operand, SSAValue):
            return self.literal(np.asarray(operand))
        if operand not in self.texts:
            self.texts[operand] = self.text(build.array_of(operand))
        return self.texts[operand]

    def literal(self, array: Array) -> str:
        if array.ndim or array.dtype.name not in _SUFFIXES or not (array == 0 or 1e-30 < abs(array.item()) < 2**31):
            return f"{self.metadata.constant(array)} /* ty={_type(Tensor(array.shape, array.dtype))} */"
        return str(array[()]).removesuffix(".0") + _SUFFIXES[array.dtype.name]

    def shape(self, dims: Sequence[Dim]) -> str:
        """A vector of sizes, computed from the shapes of the inputs."""
        return self.call("stack", tuple(map(self.size, dims)), axis=0)

    def size(self, dim: Dim) -> str:
        def named(name: str) -> str:
            if (source := input_axes(self.function).get(name)) is None:
                raise Inexpressible(f"no input gives its size '{name}', so fix their shapes with --shape")
            return self.call("take", self.call("shape_of", source[0], dtype="int64"), np.int32(source[1]), axis=0)

        if dim not in self.sizes:
            self.sizes[dim] = evaluate(dim, lambda n: f"{n}i64", named, lambda f, *x: self.call(_ARITHMETIC[f], *x))
        return self.sizes[dim]

    def program(self) -> str:
        outputs = graph.outputs(self.function)
        result = self.text(outputs[0] if len(outputs) == 1 else tuple(outputs))
        lines = [(f"%{index}", call + self._note(f"%{index}")) for index, call in enumerate(self.calls)]
        last = lines.pop()[1] if lines and lines[-1][0] == result else result
        parameters = ", ".join(f"{self.texts[argument]}: {_type(info(argument))}" for argument in self.function.args)
        body = "".join(f"  {variable} = {call};\n" for variable, call in lines)
        return f'#[version = "0.0.5"]\ndef @main({parameters}) {{\n{body}  {last}\n}}\n'

    def _note(self, variable: str) -> str:
        if (value := self.results.get(variable)) is None:
            return ""
        name = re.sub(r"[^\w.:/#-]", "_", name_of(value) or "", flags=re.ASCII)
        return f" /* ty={_type(info(value))}{f' span={name}:0:0' if name and not name.isdigit() else ''} */"


def _variables(names: Sequence[str]) -> list[str]:
    """TVM's parser takes ASCII letters, digits, `_` and `/`. A name that it takes is never changed."""
    valid = re.compile(rf"(?!({_KEYWORDS})$|.*//)[A-Za-z_][\w/]*(?<!/)", re.ASCII)
    taken, variables = set(filter(valid.fullmatch, names)), []
    for name in names:
        if not valid.fullmatch(name):
            name = re.sub(r"^(?![A-Za-z_])", "v", re.sub(r"\W", "_", name, flags=re.ASCII))
            while name in taken or not valid.fullmatch(name):
                name += "_"
            taken.add(name)
        variables.append(f"%{name}")
    return variables


def _type(tensor: Tensor) -> str:
    sizes = ", ".join("?" if isinstance(dim, Expr) else str(dim) for dim in tensor.shape)
    return f"Tensor[({sizes}), {tensor.dtype}]" if tensor.shape else str(tensor.dtype)


def _attribute(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_attribute, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0") + ("f" if abs(value) < 2**24 or math.isinf(value) else "f64")
    return f'"{value}"' if isinstance(value, str | np.dtype) else str(value)
