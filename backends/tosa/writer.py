"""TOSA ops as text, in MLIR's generic form, which does not change between its releases as the custom form does.

TOSA's layers are channels last. A value therefore keeps whatever order of axes it was made in, and is transposed only
where an op needs another, so that a CNN has one transpose at its start.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ...dialects.dense import dense_text
from ...dialects.tensors import Array, DType, tensor_type
from ..expansion import Inexpressible

REMEDY = "quantize with --target tosa"


class Value(NamedTuple):
    """`shape` is the model's. Axis i in the text is axis `order[i]` of it."""

    name: str
    shape: tuple[int, ...]
    dtype: DType
    order: tuple[int, ...]

    @property
    def stored(self) -> Value:
        """The tensor as the text has it."""
        return Value(self.name, tuple(self.shape[axis] for axis in self.order), self.dtype, tuple(sorted(self.order)))

    def viewed(self, order: Sequence[int]) -> Value:
        """The inverse of `stored`."""
        return Value(self.name, tuple(self.shape[order.index(axis)] for axis in self.order), self.dtype, tuple(order))

    @property
    def type(self) -> str:
        return str(tensor_type(self.stored.shape, self.dtype))


class Size(NamedTuple):
    """A list of sizes, which TOSA passes as an operand."""

    name: str
    type: str


type Source = Value | Array
type Emitters = dict[type, Callable[..., Source | None]]
"""By op: `emit(writer, op, *operands)`. None asks for the op in terms of simpler ones."""


def carrier(dtype: DTypeLike) -> DType:
    """TOSA computes with signed integers only, so an unsigned one is held in the next wider type."""
    dtype = np.dtype(dtype)
    if dtype == np.uint64:
        raise Inexpressible(f"it has no uint64; {REMEDY}")
    return np.dtype(f"int{16 * dtype.itemsize}") if dtype.kind == "u" else dtype


def integers(values: Sequence[Any], bits: int = 64) -> str:
    return f"array<i{bits}: {', '.join(map(str, values))}>"


def number(value: Any, dtype: DType) -> str:
    return f"{dense_text(np.asarray(value, dtype)).removeprefix('dense<')[:-1]} : {tensor_type((), dtype).element_type}"


class Writer:
    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.lines: list[str] = []
        self.names: dict[str, str] = {}

    def input(self, shape: Sequence[Any], dtype: DType) -> Value:
        self.inputs.append(Value(f"%arg{len(self.inputs)}", tuple(shape), dtype, tuple(range(len(shape)))))
        return self.inputs[-1]

    def function(self, outputs: Sequence[Source]) -> list[str]:
        results = [self.arranged(output) for output in outputs]
        arguments = ", ".join(f"{input.name}: {input.type}" for input in self.inputs)
        names, types = (", ".join(getattr(result, part) for result in results) for part in ("name", "type"))
        return [f"func.func @main({arguments}) -> ({types}) {{\n", *self.lines, f"  return {names} : {types}\n}}\n"]

    def _line(self, op: str, operands: Sequence[Value | Size], type: str, attributes: dict[str, Any]) -> str:
        properties = ", ".join(f"{name} = {value}" for name, value in attributes.items())
        text = f'"tosa.{op}"({", ".join(x.name for x in operands)}){f" <{{{properties}}}>" * bool(properties)}'
        text += f" : ({', '.join(x.type for x in operands)}) -> {type}\n"
        if text not in self.names:
            self.names[text] = f"%{len(self.names)}"
            self.lines += [f"  {self.names[text]} = ", text]
        return self.names[text]

    def op(
        self, name: str, operands: Sequence[Source | Size], shape: Sequence[int], dtype: DTypeLike, **attributes: Any
    ) -> Value:
        """An op on operands in the model's order of axes."""
        if 0 in shape:
            raise Inexpressible("it has no empty tensors")
        given = [x if isinstance(x, Size) else self.arranged(x) for x in operands]
        result = Value("", tuple(shape), np.dtype(dtype), tuple(range(len(shape))))
        return result._replace(name=self._line(name, given, result.type, attributes))

    def size(self, values: Sequence[int]) -> Size:
        type, literal = f"!tosa.shape<{len(values)}>", f"[{', '.join(map(str, values))}]" * bool(values)
        return Size(
            self._line("const_shape", [], type, {"values": f"dense<{literal}> : tensor<{len(values)}xindex>"}), type
        )

    def arranged(self, x: Source, order: Sequence[int] | None = None) -> Value:
        """A tensor whose axis i is axis `order[i]` of x, both in the model's terms and in the text."""
        order = range(len(x.shape)) if order is None else order
        if not isinstance(x, Value):
            array = np.transpose(x, order)
            # MLIR's hexadecimal form packs booleans into bits.
            if array.dtype.kind == "b":
                return self.op("cast", [array.astype(np.int8)], array.shape, bool)
            values = f"{dense_text(array)} : {tensor_type(array.shape, array.dtype)}"
            return self.op("const", [], array.shape, array.dtype, values=values)
        axes, shape = [x.order.index(axis) for axis in order], [x.shape[axis] for axis in order]
        wide = [axis for axis, size in zip(axes, shape, strict=True) if size != 1]
        if wide == sorted(wide):
            return self.reshaped(x.stored, shape)
        return self.op("transpose", [x.stored], shape, x.dtype, perms=integers(axes, 32))

    def reshaped(self, x: Source, shape: Sequence[int]) -> Value:
        if not isinstance(x, Value):
            return self.arranged(x.reshape(shape))
        return x if x.shape == tuple(shape) else self.op("reshape", [x, self.size(shape)], shape, x.dtype)

    def elementwise(
        self, name: str, operands: Sequence[Source], dtype: DTypeLike | None = None, **attributes: Any
    ) -> Value:
        """An op that broadcasts. It works in the order of axes of its largest operand."""
        shape = np.broadcast_shapes(*(x.shape for x in operands))
        full = [x for x in operands if isinstance(x, Value) and len(x.shape) == len(shape)]
        order = max(full, key=lambda x: np.prod(x.shape)).order if full else tuple(range(len(shape)))
        given = [self.arranged(self.ranked(x, len(shape)), order) for x in operands]
        given += [self.arranged(np.zeros(1, np.int8))] * (name == "mul")  # its shift
        dtype = operands[-1].dtype if dtype is None else dtype
        return self.op(name, given, [shape[axis] for axis in order], dtype, **attributes).viewed(order)

    def ranked(self, x: Source, rank: int) -> Source:
        shape = (1,) * (rank - len(x.shape)) + x.shape
        return self.reshaped(x, shape) if isinstance(x, Value) else x.reshape(shape)

    def cast(self, x: Source, dtype: DTypeLike) -> Source:
        """Integers wrap. Floats are rounded to even, and saturate."""
        if not isinstance(x, Value):
            return x.astype(dtype)
        if x.dtype == dtype:
            return x
        # int64 converts only to and from int32.
        if np.dtype(np.int64) in (x.dtype, dtype) and np.dtype(np.int32) not in (x.dtype, dtype):
            x = self.elementwise("cast", [x], np.int32)
        return self.elementwise("cast", [x], dtype)

    def binary(self, name: str, lhs: Source, rhs: Any, **attributes: Any) -> Value:
        """A number or an array on the right takes the type of the left."""
        return self.elementwise(
            name, [lhs, rhs if isinstance(rhs, Value) else np.asarray(rhs).astype(lhs.dtype)], **attributes
        )

    def clipped(self, x: Source, low: Any, high: Any, **attributes: Any) -> Source:
        if x.dtype.kind == "i" and low <= np.iinfo(x.dtype).min and high >= np.iinfo(x.dtype).max:
            return x
        if x.dtype.kind == "i" and x.dtype.itemsize > 2:
            return self.binary("minimum", self.binary("maximum", x, low), high)
        return self.elementwise("clamp", [x], min_val=number(low, x.dtype), max_val=number(high, x.dtype), **attributes)
