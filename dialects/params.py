"""An op's parameters: xDSL properties that read and write as plain Python values.

strides = params.integers()         # op.strides is a tuple of ints
groups = params.integer(1)          # left out of the text while it is 1
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, overload

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, FloatAttr, IntegerAttr, StringAttr, f64, i1, i64
from xdsl.ir import Attribute, Operation
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from .dims import Shape
from .tensors import DimsAttr, DType, as_shape, element_dtype, element_type, parse_dims, print_dims

REQUIRED: Any = object()


@dataclass(frozen=True)
class Codec:
    """How one kind of value is held in an attribute, and how custom syntax spells it."""

    description: str
    encode: Callable[[Any], Attribute]
    decode: Callable[[Any], Any]
    print: Callable[[Printer, Any], None]
    parse: Callable[[AttrParser], Any]


class Param[T](property):
    """A subclass of `property`, so that IRDL lets it stand in an op's class."""

    def __init__(self, codec: Codec, default: Any, choices: tuple[str, ...] = ()) -> None:
        self.codec, self.default, self.choices = codec, default, choices

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, op: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, op: Operation, owner: type | None = None) -> T: ...
    def __get__(self, op: Operation | None, owner: type | None = None) -> Any:  # pyright: ignore
        if op is None:
            return self
        attribute = op.properties.get(self.name)
        return self.default if attribute is None else self.codec.decode(attribute)

    def __set__(self, op: Operation, value: T | None) -> None:
        op.properties.pop(self.name, None)
        if value is None:
            return
        try:
            attribute = self.codec.encode(value)
        except TypeError, ValueError, OverflowError:
            raise VerifyException(f"'{self.name}' must be {self.codec.description}, not {value!r}") from None
        # Equal ops must have equal properties, or cse would tell a default from its absence.
        if self.default is None or self.default is REQUIRED or attribute != self.codec.encode(self.default):
            op.properties[self.name] = attribute

    def verify(self, op: Operation) -> None:
        try:
            value = self.__get__(op)
        except AttributeError, TypeError:
            raise VerifyException(f"'{self.name}' must be {self.codec.description}") from None
        if value is REQUIRED:
            raise VerifyException(f"'{self.name}' is missing")
        if self.choices and value not in self.choices:
            raise VerifyException(f"'{self.name}' is {value!r}, but must be one of {', '.join(self.choices)}")


def _data(kind: type[Any]) -> Callable[[Any], Any]:
    def decode(attribute: Any) -> Any:
        if type(attribute) is not kind:
            raise TypeError
        return attribute.value.data if kind in (IntegerAttr, FloatAttr) else attribute.data

    return decode


def _print_real(printer: Printer, value: float) -> None:
    with np.errstate(over="ignore"):
        narrow = np.float32(value)
    # A float32 has fewer digits to show; the suffix says that it is one.
    if math.isfinite(value) and float(narrow) == value and len(str(narrow)) < len(repr(value)):
        printer.print_string(f"{float_text(narrow)} : f32")
    else:
        printer.print_string(float_text(value))


def float_text(value: Any) -> str:
    """The shortest digits that give `value` back, with the point that MLIR asks of a float."""
    text = str(value)
    return text.replace("e", ".0e") if "." not in text else text


def _parse_real(parser: AttrParser) -> float:
    sign = -1.0 if parser.parse_optional_punctuation("-") else 1.0
    word = parser.parse_optional_keyword("inf") or parser.parse_optional_keyword("nan")
    value = sign * float(word or parser.parse_number())
    if parser.parse_optional_punctuation(":"):
        parser.parse_keyword("f32")
        return float(np.float32(value))
    return value


def _list_of(item: Codec, description: str) -> Codec:
    def show(printer: Printer, values: tuple[Any, ...]) -> None:
        with printer.in_square_brackets():
            printer.print_list(values, lambda value: item.print(printer, value))

    return Codec(
        description,
        lambda values: ArrayAttr([item.encode(value) for value in values]),
        lambda attribute: tuple(map(item.decode, _data(ArrayAttr)(attribute))),
        show,
        lambda parser: parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: item.parse(parser)),
    )


INTEGER = Codec(
    "an integer",
    lambda value: IntegerAttr(operator.index(value), i64),
    _data(IntegerAttr),
    lambda printer, value: printer.print_string(str(value)),
    lambda parser: parser.parse_integer(allow_boolean=False),
)
REAL = Codec("a number", lambda value: FloatAttr(float(value), f64), _data(FloatAttr), _print_real, _parse_real)
FLAG = Codec(
    "true or false",
    lambda value: IntegerAttr(int(bool(value)), i1),
    lambda attribute: bool(INTEGER.decode(attribute)),
    lambda printer, value: printer.print_string(str(value).lower()),
    lambda parser: parser.parse_boolean(),
)
TEXT = Codec(
    "a string",
    lambda value: StringAttr(str(value)),
    _data(StringAttr),
    lambda printer, value: printer.print_string_literal(value),
    lambda parser: parser.parse_str_literal(),
)
ELEMENT = Codec(
    "an element type",
    element_type,
    element_dtype,
    lambda printer, value: printer.print_attribute(element_type(value)),
    lambda parser: element_dtype(parser.parse_type()),
)
DIMS = Codec("a list of dimensions", lambda dims: DimsAttr(as_shape(dims)), _data(DimsAttr), print_dims, parse_dims)
INTEGERS = _list_of(INTEGER, "a list of integers")
REALS = _list_of(REAL, "a list of numbers")


def integer(default: int = REQUIRED) -> Param[int]:
    return Param(INTEGER, default)


def optional_integer() -> Param[int | None]:
    return Param(INTEGER, None)


def real(default: float = REQUIRED) -> Param[float]:
    return Param(REAL, default)


def flag(default: bool = False) -> Param[bool]:
    return Param(FLAG, default)


def text(default: str = REQUIRED) -> Param[str]:
    return Param(TEXT, default)


def choice(*choices: str, required: bool = False) -> Param[str]:
    """One of `choices`: the first, unless it must always be named."""
    return Param(TEXT, REQUIRED if required else choices[0], choices)


def dtype(default: str = REQUIRED) -> Param[DType]:
    return Param(ELEMENT, default if default is REQUIRED else np.dtype(default))


def integers(default: tuple[int, ...] = REQUIRED) -> Param[tuple[int, ...]]:
    return Param(INTEGERS, default)


def reals(default: tuple[float, ...] = REQUIRED) -> Param[tuple[float, ...]]:
    return Param(REALS, default)


def dims(default: Shape = REQUIRED) -> Param[Shape]:
    """Sizes that may be expressions, which `specialize-shapes` turns into numbers."""
    return Param(DIMS, default)
