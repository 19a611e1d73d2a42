"""An ONNX node as a converter sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects.nn import build
from ...dialects.tensors import DType, require
from ..lowering.importer import Results
from ..lowering.sizes import numbers_of
from ..lowering.unsupported import choose

_CODES = {"f4": 1, "u1": 2, "i1": 3, "u2": 4, "i2": 5, "i4": 6, "i8": 7, "?": 9, "f2": 10, "f8": 11, "u4": 12, "u8": 13}
DTYPES: dict[int, DType] = {code: np.dtype(name) for name, code in _CODES.items()}
"""By TensorProto.DataType."""

NARROW_RANGES = {21: (0, 15), 22: (-8, 7), 25: (0, 3), 26: (-2, 1)}
"""The integer types of 4 and 2 bits, which are held as int8."""


@dataclass
class Node:
    """An attribute that the converter never asks for makes the op opaque, since it might change the result."""

    inputs: Sequence[SSAValue | None]
    attributes: dict[str, Any]
    opset: int
    outputs: Sequence[str]
    stored_types: Sequence[int] = ()
    """The DataType of each input that is an initializer, else 0."""
    asked: set[str] = field(default_factory=set)

    def __getitem__(self, index: int) -> SSAValue:
        if (value := self.optional(index)) is None:
            raise VerifyException(f"input {index} is missing")
        return value

    def optional(self, index: int) -> SSAValue | None:
        return self.inputs[index] if index < len(self.inputs) else None

    @property
    def operands(self) -> list[SSAValue]:
        return [value for value in self.inputs if value is not None]

    @property
    def rank(self) -> int:
        return len(build.shape_of(self[0]))

    def get(self, name: str, default: Any = None) -> Any:
        self.asked.add(name)
        return self.attributes.get(name, default)

    def required(self, name: str) -> Any:
        require(name in self.attributes, f"the attribute '{name}' is missing")
        return self.get(name)

    def ignore(self, *names: str) -> None:
        self.asked.update(names)

    def axis(self, default: int) -> int:
        return build.positive_axis(self.get("axis", default), self.rank)

    def dtype(self, name: str, default: DType | None = None) -> DType:
        if default is not None and not self.get(name):
            return default
        return choose(DTYPES, self.required(name), "element type")

    def numbers(self, name: str, index: int, default: Any = None) -> Any:
        """A list that is an attribute in older opsets and an input in newer ones."""
        if (value := self.optional(index)) is not None:
            return numbers_of(value, name)
        return np.ravel(self.get(name)).tolist() if name in self.attributes else default


type Converter = Callable[[Node], Results]
