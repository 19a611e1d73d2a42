"""Relay's types as tensor types. Each `?` becomes a named dimension of its own."""

import re
from itertools import count

from xdsl.ir import SSAValue

from ...dialects.dims import Dim, symbol
from ...dialects.tensors import Tensor, info, is_typed, may_match, require
from ..lowering.unsupported import Unsupported
from . import syntax
from .converters import element


def declared_type(node: syntax.Node) -> syntax.Type:
    if not isinstance(node.type, str):
        return node.type
    from .text import parse_type

    return parse_type(node.type)


class Dimensions:
    """Hands out the names of dynamic dimensions."""

    def __init__(self) -> None:
        self._named: dict[str, Dim] = {}
        self._taken: set[str] = set()
        self._serial = count(1)

    def tensor(self, type: syntax.TensorType, owner: str) -> Tensor:
        """Raises Unsupported for an element type that NumPy lacks."""
        shape = (self._dim(size, f"{owner}_dim{axis}") for axis, size in enumerate(type.shape))
        return Tensor(tuple(shape), element(type.dtype))

    def _dim(self, size: int | str | None, hint: str) -> Dim:
        if isinstance(size, int):
            return size
        if size in self._named:
            return self._named[size]
        name = re.sub(r"^(?=\d)|\W", "_", hint, flags=re.ASCII)
        if name in self._taken:
            name += f"_{next(self._serial)}"
        self._taken.add(name)
        return symbol(name) if size is None else self._named.setdefault(size, symbol(name))


def require_result(declared: syntax.Type, result: object) -> None:
    """Check a function's result against the type that its signature gives."""
    if isinstance(declared, list) and isinstance(result, tuple):
        require(len(declared) == len(result), f"the result is declared with {len(declared)} fields, not {len(result)}")
        for field, value in zip(declared, result, strict=True):
            require_result(field, value)
    elif isinstance(declared, syntax.TensorType) and isinstance(result, SSAValue) and is_typed(result):
        try:
            wanted, found = Dimensions().tensor(declared, "result"), info(result)
        except Unsupported:
            return
        fits = wanted.dtype == found.dtype and may_match(wanted.shape, found.shape)
        require(fits, f"the result is declared {wanted}, but is {found}")
