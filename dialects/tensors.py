"""Builtin tensor types seen as a shape and a NumPy element type, and the checks that shape inference shares.

A dynamic dimension's name or expression is in the type's encoding: `tensor<?x3xf32, #nn.dims<[batch, 3]>>`.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray
from xdsl.dialects import builtin
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerType, NoneAttr, Signedness, TensorType
from xdsl.ir import Attribute, Data, SSAValue
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from .dims import Dim, Expr, Shape, parse_dim, product, symbol
from .limits import MAX_ELEMENTS, MAX_RANK

type Array = NDArray[Any]
type DType = np.dtype[Any]

ELEMENT_TYPES: dict[DType, Attribute] = {
    np.dtype(bool): builtin.i1,
    np.dtype("float16"): builtin.f16,
    np.dtype("float32"): builtin.f32,
    np.dtype("float64"): builtin.f64,
    **{np.dtype(f"int{bits}"): IntegerType(bits) for bits in (8, 16, 32, 64)},
    **{np.dtype(f"uint{bits}"): IntegerType(bits, Signedness.UNSIGNED) for bits in (8, 16, 32, 64)},
}
_DTYPES = {element: dtype for dtype, element in ELEMENT_TYPES.items()}


class Tensor(NamedTuple):
    shape: Shape
    dtype: DType

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        return not any(isinstance(dim, Expr) for dim in self.shape)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape of a tensor that is known to be static."""
        return cast(tuple[int, ...], self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


def print_dims(printer: Printer, dims: Shape) -> None:
    texts = (str(dim) if re.fullmatch(r"-?\d+|\w+", str(dim), re.ASCII) else f'"{dim}"' for dim in dims)
    printer.print_string(f"[{', '.join(texts)}]")


def parse_dims(parser: AttrParser) -> Shape:
    def dim() -> Dim:
        if (text := parser.parse_optional_identifier_or_str_literal()) is None:
            return parser.parse_integer(allow_boolean=False)
        try:
            return parse_dim(text)
        except ValueError as error:
            parser.raise_error(str(error))

    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, dim))


@irdl_attr_definition
class DimsAttr(Data[Shape]):
    """A list of dimensions: `#nn.dims<[batch, 3, "2 * height"]>`."""

    name = "nn.dims"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Shape:
        with parser.in_angle_brackets():
            return parse_dims(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            print_dims(printer, self.data)


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


def as_shape(dims: Iterable[Any]) -> Shape:
    return tuple(dim if isinstance(dim, Expr) else int(dim) for dim in dims)


def element_type(dtype: DTypeLike) -> Attribute:
    require(np.dtype(dtype) in ELEMENT_TYPES, f"element type {np.dtype(dtype)} is not supported")
    return ELEMENT_TYPES[np.dtype(dtype)]


def element_dtype(element: Attribute) -> DType:
    if element not in _DTYPES:
        raise VerifyException(f"element type {element} is not supported")
    return _DTYPES[element]


def tensor_type(shape: Iterable[Any], dtype: DTypeLike) -> TensorType:
    return _encode(Tensor(as_shape(shape), np.dtype(dtype)))


def info(value: SSAValue) -> Tensor:
    """The shape and element type of a value."""
    return decode_type(value.type)


def is_typed(value: SSAValue) -> bool:
    """False for the result of an opaque op whose type the source did not give."""
    return isinstance(value.type, TensorType)


def decode_type(type: Attribute) -> Tensor:
    # Kept on the type itself, which is slow to hash.
    if (tensor := vars(type).get("tensor")) is None:
        tensor = vars(type)["tensor"] = _decode(type)
    return tensor


def _decode(type: Attribute) -> Tensor:
    if not isinstance(type, TensorType):
        raise VerifyException(f"expected a tensor of known rank, but got {type}")
    sizes = type.get_shape()
    if isinstance(type.encoding, DimsAttr):
        shape = type.encoding.data
        require(_erased(shape) == sizes, f"the named dimensions of {type} contradict its shape")
    else:
        shape = tuple(symbol(f"d{axis}") if size == DYNAMIC_INDEX else size for axis, size in enumerate(sizes))
    return _within_limits(Tensor(shape, element_dtype(type.element_type)))


@lru_cache(maxsize=4096)
def _encode(tensor: Tensor) -> TensorType:
    encoding = NoneAttr() if _within_limits(tensor).is_static else DimsAttr(tensor.shape)
    return TensorType(element_type(tensor.dtype), _erased(tensor.shape), encoding)


def _erased(shape: Shape) -> tuple[int, ...]:
    return tuple(DYNAMIC_INDEX if isinstance(dim, Expr) else dim for dim in shape)


def _within_limits(tensor: Tensor) -> Tensor:
    require(tensor.rank <= MAX_RANK, f"rank {tensor.rank} is past the limit of {MAX_RANK}")
    known = [dim for dim in tensor.shape if isinstance(dim, int)]
    require(min(known, default=0) >= 0, f"shape {list(tensor.shape)} has a negative size")
    elements = cast(int, product(max(dim, 1) for dim in known))
    require(elements <= MAX_ELEMENTS, f"shape {list(tensor.shape)} is past the limit of {MAX_ELEMENTS:,} elements")
    return tensor


def may_equal(left: Dim, right: Dim) -> bool:
    """False only for two different numbers. Expressions are checked again once their sizes are known."""
    return left == right or isinstance(left, Expr) or isinstance(right, Expr)


def may_match(left: Shape, right: Shape) -> bool:
    return len(left) == len(right) and all(map(may_equal, left, right, strict=True))


def broadcast(*shapes: Shape) -> Shape:
    """NumPy's broadcasting. A dynamic dimension is taken to equal the size that it meets, unless that is 1."""
    if len(set(shapes)) == 1:
        return shapes[0]
    rank, result = max(map(len, shapes)), []
    for dims in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        wide = [dim for dim in dims if dim != 1]
        known = {dim for dim in wide if isinstance(dim, int)}
        if len(known) > 1:
            raise VerifyException(f"shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast")
        result.append(known.pop() if known else wide[0] if wide else 1)
    return tuple(result)


def require_broadcasts_to(role: str, tensor: Tensor, shape: Shape) -> None:
    pairs = zip(reversed(tensor.shape), reversed(shape), strict=False)
    fits = tensor.rank <= len(shape) and all(dim == 1 or may_equal(dim, full) for dim, full in pairs)
    require(fits, f"{role} of shape {list(tensor.shape)} does not broadcast to {list(shape)}")


_KINDS = {"f": "float", "iu": "integer", "b": "boolean", "iuf": "numeric", "biu": "integer or boolean"}


def require_kind(role: str, tensor: Tensor, kinds: str) -> None:
    """`kinds` holds NumPy's kind letters."""
    if tensor.dtype.kind not in kinds:
        raise VerifyException(f"{role} must be {_KINDS[kinds]}, but is {tensor.dtype}")


def common_dtype(*tensors: Tensor | None) -> DType:
    dtypes = list(dict.fromkeys(tensor.dtype for tensor in tensors if tensor is not None))
    if len(dtypes) > 1:
        raise VerifyException(f"element types differ: {' and '.join(map(str, dtypes))}")
    return dtypes[0]


def require_axes(axes: Sequence[int], rank: int) -> None:
    valid = all(0 <= axis < rank for axis in axes) and len(set(axes)) == len(axes)
    require(valid, f"axes {list(axes)} must be distinct and lie in [0, {rank})")


def replace_dim(shape: Shape, axis: int, *dims: Dim) -> Shape:
    return (*shape[:axis], *dims, *shape[axis + 1 :])
