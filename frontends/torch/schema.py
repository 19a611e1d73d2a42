"""The element types and symbolic sizes of torch's export schema. Sizes are SymPy's `srepr`, parsed and never run."""

import ast
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from ...dialects.dims import Dim, Expr, ceil_div, maximum, minimum, product, symbol
from ...dialects.tensors import DType, Tensor
from ..lowering.unsupported import Unsupported, choose

type Json = Mapping[str, Any]

STORED_TYPES = {
    1: "uint8",
    2: "int8",
    3: "int16",
    4: "int32",
    5: "int64",
    6: "float16",
    7: "float32",
    8: "float64",
    12: "bool",
    13: "bfloat16",
    28: "uint16",
    34: "uint32",
    35: "uint64",
}
LONGEST_SIZE = 2000
MOST_TERMS = 64
"""Limits on one size's text and on its expanded polynomial."""

_FUNCTIONS: dict[str, Callable[..., Dim]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: reduce(lambda left, right: _bounded(left * right), factors),
    "Pow": lambda base, exponent: _FUNCTIONS["Mul"](*[base] * range(1, 5).index(exponent), base),
    "Max": lambda *dims: reduce(maximum, dims),
    "Min": lambda *dims: reduce(minimum, dims),
    "CeilDiv": ceil_div,
    **dict.fromkeys(("FloorDiv", "CleanDiv"), lambda left, right: left // right),
    **dict.fromkeys(("Mod", "PythonMod"), lambda left, right: left % right),
}
_ROUNDINGS: dict[str, Callable[[Dim, Dim], Dim]] = {
    **dict.fromkeys(("TruncToInt", "FloorToInt"), lambda left, right: left // right),
    "CeilToInt": ceil_div,
}


def element_type(code: int) -> DType:
    """Half floats become float32, which is what the quantizer starts from."""
    name = choose(STORED_TYPES, code, "element type")
    return np.dtype("float32" if name.endswith("float16") else name)


class Sizes:
    """Reads sizes. Only the symbols of the inputs' shapes are known: any other depends on the data."""

    def __init__(self, inputs: Mapping[str, Json]) -> None:
        self.symbols: dict[str, Dim] = {}
        self.parsed: dict[str, Dim] = {}
        for name, meta in inputs.items():
            for axis, size in enumerate(meta["sizes"]):
                for node in ast.walk(_tree(size["as_expr"]["expr_str"])) if "as_expr" in size else ():
                    if isinstance(node, ast.Constant) and isinstance(node.value, str):
                        self.symbols.setdefault(node.value, self._new_symbol(name, axis))

    def _new_symbol(self, input: str, axis: int) -> Expr:
        stem = input if input.isascii() and input.isidentifier() else "input"
        candidates = [*["batch"] * (axis == 0), f"{stem}_{axis}", f"size_{len(self.symbols)}_"]
        return next(found for found in map(symbol, candidates) if found not in self.symbols.values())

    def tensor(self, meta: Json) -> Tensor:
        return Tensor(tuple(map(self.size, meta["sizes"])), element_type(meta["dtype"]))

    def is_contiguous(self, meta: Json) -> bool:
        shape, strides = self.tensor(meta).shape, map(self.size, meta["strides"])
        return all(shape[axis] == 1 or stride == product(shape[axis + 1 :]) for axis, stride in enumerate(strides))

    def size(self, size: Json) -> Dim:
        if "as_int" in size:
            return int(size["as_int"])
        if (text := size["as_expr"]["expr_str"]) not in self.parsed:
            self.parsed[text] = self._whole(_tree(text))
        return self.parsed[text]

    def _whole(self, node: ast.expr) -> Dim:
        match _call(node):
            case "Integer", [number]:
                return int(ast.literal_eval(number))
            case "Symbol", [ast.Constant(value=str(name))] if name in self.symbols:
                return self.symbols[name]
            case "Symbol", _:
                raise Unsupported("a size depends on the data")
            case name, [inner] if name in _ROUNDINGS:
                return _ROUNDINGS[name](*self._ratio(inner))
            case name, arguments:
                return choose(_FUNCTIONS, name, "size function")(*map(self._whole, arguments))

    def _ratio(self, node: ast.expr) -> tuple[Dim, Dim]:
        """A float size, such as a height times a scale factor, as a numerator and a denominator."""
        match _call(node):
            case "Float", [digits]:
                return Fraction(float(ast.literal_eval(digits))).limit_denominator(2**16).as_integer_ratio()
            case "ToFloat", [inner]:
                return self._ratio(inner)
            case "Mul", factors:
                above, below = zip(*map(self._ratio, factors), strict=True)
                return _FUNCTIONS["Mul"](*above), _FUNCTIONS["Mul"](*below)
            case (("IntTrueDiv" | "FloatTrueDiv"), [left, right]):
                (a, b), (c, d) = self._ratio(left), self._ratio(right)
                return a * d, b * c
        return self._whole(node), 1


def _tree(text: str) -> ast.expr:
    if len(text) > LONGEST_SIZE:
        raise Unsupported(f"a size is longer than {LONGEST_SIZE} characters")
    return ast.parse(text, mode="eval").body


def _call(node: ast.expr) -> tuple[str, Sequence[ast.expr]]:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id, node.args
    raise ValueError(f"'{ast.unparse(node)}' is no size")


def _bounded(dim: Dim) -> Dim:
    if isinstance(dim, Expr) and len(dim.terms) > MOST_TERMS:
        raise Unsupported(f"a size has more than {MOST_TERMS} terms")
    return dim
