"""A Paddle op as a converter sees it: arguments in PIR's order, whichever format it came in."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects.dims import Dim
from ...dialects.nn import build
from ...dialects.tensors import DType, as_shape
from ..lowering.importer import Results
from ..lowering.sizes import elements_of
from ..lowering.unsupported import choose, static
from .program import DTYPES

_DTYPES = DTYPES | {dtype.name: dtype for dtype in DTYPES.values()}
_NO_DTYPE = (-1, 17, "Undefined(ALL_DTYPE)")


@dataclass
class Call:
    """An argument is a list of tensors, or of numbers where the protobuf format has an attribute for it."""

    arguments: Sequence[Sequence[Any]]
    attributes: Mapping[str, Any]
    result_count: int

    def __getitem__(self, index: int) -> SSAValue:
        if (value := self.optional(index)) is None:
            raise VerifyException(f"operand {index} is missing")
        return value

    def optional(self, index: int) -> SSAValue | None:
        return next(iter(self.tensors(index)), None)

    def tensors(self, index: int) -> list[SSAValue]:
        return [x for argument in self.arguments[index : index + 1] for x in argument if isinstance(x, SSAValue)]

    def elements(self, index: int, role: str) -> list[Any]:
        items = (item for argument in self.arguments[index : index + 1] for item in argument)
        return [x for item in items for x in (elements_of(item, role) if isinstance(item, SSAValue) else [item])]

    def dims(self, index: int, role: str) -> list[Dim]:
        return list(as_shape(self.elements(index, role)))

    def integers(self, index: int, role: str) -> list[int]:
        return [static(dim, role) for dim in self.dims(index, role)]

    def axis(self, index: int, default: int = 0) -> int:
        """The axis of the first operand that argument `index` gives."""
        return build.positive_axis(next(iter(self.integers(index, "axis")), default), self.rank or 1)

    @property
    def rank(self) -> int:
        return len(build.shape_of(self[0]))

    def get(self, names: str, default: Any = None) -> Any:
        """An attribute, by the names that the formats have for it, as in "keepdim|keep_dim"."""
        return next((self.attributes[name] for name in names.split("|") if name in self.attributes), default)

    def dtype(self, default: Any = np.float32) -> DType:
        given = self.get("out_dtype|dtype", -1)
        return np.dtype(default) if given in _NO_DTYPE else choose(_DTYPES, given, "element type")

    @property
    def channel_axis(self) -> int:
        return -1 if self.get("data_format|data_layout") in ("NLC", "NHWC", "NDHWC") else 1


type Converter = Callable[[Call], Results]


class Form(NamedTuple):
    """How one format spells an op. Each of `slots` names the inputs or attributes that may give an argument."""

    convert: Converter
    slots: Sequence[Sequence[str]] | None
    results: Sequence[str]

    def arguments(self, inputs: Mapping[str, list[SSAValue]], attributes: Mapping[str, Any]) -> list[Sequence[Any]]:
        def given(name: str) -> Sequence[Any]:
            value = inputs.get(name) or attributes.get(name, [])
            return value if isinstance(value, list) else [] if value == "" else [value]

        if self.slots is None:
            return list(inputs.values())
        return [next(filter(None, map(given, names)), []) for names in self.slots]


PIR_FORMS: dict[str, Form] = {}
PROTOBUF_FORMS: dict[str, Form] = {}


def register(pir: str, protobuf: str, convert: Converter) -> None:
    """`pir` lists the op's names in PIR, and `protobuf` those there, then its arguments and the results that count.

    register("reshape", "reshape2(X, ShapeTensor|Shape|shape) -> Out", ...), where "(X) -> Out" may be left out.
    """
    names, arguments, results = re.findall(r"([\w ]*)(?:\((.*)\) ?)?(?:-> (.*))?", protobuf)[0]
    slots, outputs = [slot.split("|") for slot in (arguments or "X").split(", ")], (results or "Out").split(", ")
    PROTOBUF_FORMS.update(dict.fromkeys(names.split(), Form(convert, slots, outputs)))
    PIR_FORMS.update(dict.fromkeys(pir.split(), Form(convert, None, list(map(str, range(len(outputs)))))))


def converts(pir: str, protobuf: str) -> Callable[[Converter], Converter]:
    def decorate(convert: Converter) -> Converter:
        register(pir, protobuf, convert)
        return convert

    return decorate
