"""Constant data: a NumPy array in an attribute, and MLIR's `dense<...>` syntax, exact to the bit.

xDSL's own dense attribute copies its data, and does not read back every float that it prints.
"""

import zlib
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from .limits import MAX_RANK
from .params import float_text
from .tensors import Array, DType, Tensor, decode_type, require, tensor_type

MOST_LISTED = 64
"""Larger constants are printed as one hexadecimal string."""


class Bits:
    """A read-only array that is equal to another if their bits are."""

    def __init__(self, array: Array) -> None:
        self.array = array.view()
        self.array.flags.writeable = False

    @cached_property
    def _key(self) -> tuple[Any, ...]:
        return self.array.shape, self.array.dtype, zlib.crc32(self.array.flat[:256].tobytes())

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Bits) or self._key != other._key:
            return False
        return self is other or np.array_equal(_words(self.array), _words(other.array))


@irdl_attr_definition
class DataAttr(Data[Bits]):
    name = "nn.data"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Bits:
        with parser.in_angle_brackets():
            return Bits(parse_dense(parser))

    def print_parameter(self, printer: Printer) -> None:
        array = self.data.array
        with printer.in_angle_brackets():
            printer.print_string(f"{dense_text(array)} : ")
            printer.print_attribute(tensor_type(array.shape, array.dtype))


def is_splat(array: Array) -> bool:
    words = _words(array)
    if not array.size or (words.flat[:16] != words.flat[0]).any():
        return False
    return not any(array.strides) or bool((words == words.flat[0]).all())


def dense_text(array: Array) -> str:
    def nested(part: Any) -> str:
        if part.ndim:
            return f"[{', '.join(map(nested, part))}]"
        if part.dtype.kind != "f":
            return str(part).lower()
        return float_text(part) if np.isfinite(part) else f"0x{_words(np.asarray(part)):X}"

    if is_splat(array):
        return f"dense<{nested(array.flat[0])}>"
    if array.size > MOST_LISTED:
        return f'dense<"0x{array.tobytes().hex().upper()}">'
    return f"dense<{nested(array) if array.size else ''}>"


def parse_dense(parser: AttrParser) -> Array:
    """Read `dense<...> : type`."""
    start = parser.pos
    parser.parse_keyword("dense")
    parser.parse_punctuation("<")
    literal = None
    if not parser.parse_optional_punctuation(">"):
        literal = parser.parse_optional_str_literal() or _parse_nested(parser, 0)
        parser.parse_punctuation(">")
    parser.parse_punctuation(":")
    try:
        return _build(literal, decode_type(parser.parse_type()))
    except (VerifyException, ValueError, OverflowError) as error:
        parser.raise_error(f"bad constant: {error}", start)


class _Pattern(int):
    """A hexadecimal literal, which gives the bits of a float."""


def _parse_nested(parser: AttrParser, depth: int) -> Any:
    if depth > MAX_RANK:
        parser.raise_error(f"the constant's rank is past the limit of {MAX_RANK}")
    items = parser.parse_optional_comma_separated_list(
        parser.Delimiter.SQUARE, lambda: _parse_nested(parser, depth + 1)
    )
    if items is not None:
        return items
    is_pattern = parser.lexer.input.content.startswith("0x", parser.pos)
    number = parser.parse_number(allow_boolean=True)
    return _Pattern(number) if is_pattern else number


def _build(literal: Any, tensor: Tensor) -> Array:
    require(tensor.is_static, "its shape must be static")
    if isinstance(literal, str):
        flat = np.frombuffer(bytes.fromhex(literal.removeprefix("0x")), tensor.dtype)
        return np.broadcast_to(flat[0], tensor.sizes) if flat.size == 1 else flat.reshape(tensor.sizes)
    if literal is None:
        return np.empty(0, tensor.dtype).reshape(tensor.sizes)
    numbers = np.array(literal, object)
    require(numbers.shape in ((), tensor.shape), f"it has shape {list(numbers.shape)}, but type {tensor}")
    array = np.array([_element(number, tensor.dtype) for number in numbers.flat], tensor.dtype)
    return np.broadcast_to(array.reshape(numbers.shape), tensor.sizes)


def _element(number: Any, dtype: DType) -> Any:
    require(isinstance(number, int | float), "its rows differ in length")
    if isinstance(number, _Pattern):
        return np.array(int(number), f"u{dtype.itemsize}").view(dtype)
    require(dtype.kind == "f" or isinstance(number, int), f"{number} is no integer")
    return dtype.type(number)


def _words(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")
