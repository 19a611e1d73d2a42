"""Scalars and vectors. A scalar, or a Python number, stretches to the vector that it meets."""

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .tir import tirx

STATEMENTS: ContextVar[list[Any]] = ContextVar("statements")
"""The block that is being written."""
MOST_REPEATED_NODES = 7
FIRST = [tirx.IntImm("int32", 0)]


def type_name(dtype: DTypeLike, lanes: int) -> str:
    return f"{np.dtype(dtype)}x{lanes}" if lanes > 1 else str(np.dtype(dtype))


@cache
def _variable_type(element: str) -> Any:
    return tirx.decl_buffer((1,), element).ty


def new_variable(dtype: DTypeLike, lanes: int) -> Any:
    """A buffer of one element on the stack, which LLVM turns into a register."""
    variable = tirx.Var("v", _variable_type(type_name(dtype, lanes)))
    STATEMENTS.get().append(tirx.AllocBuffer(variable))
    return variable


def _binary(node: str, swap: bool = False, result: DTypeLike | None = None) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        left, right = alike(other, self) if swap else alike(self, other)
        return Value(getattr(tirx, node)(left.expr, right.expr), result or left.dtype, left.lanes, (left, right))

    return apply


class Value:
    """Integer `//` and `%` truncate. The compiler may fuse a float `*` into a `+`, unless it is `fenced`."""

    def __init__(self, expr: Any, dtype: DTypeLike, lanes: int = 1, of: Sequence[Value] | None = None) -> None:
        """`of` lists the operands of a pure expression. Any other is evaluated here and now."""
        self.expr, self.dtype, self.lanes = expr, np.dtype(dtype), lanes
        self.nodes = 1 + sum(operand.nodes for operand in of or ())
        # TIR repeats an expression at each use. Its own Bind would not help: TVM's analyzer substitutes it again.
        if of is None or (self.nodes > MOST_REPEATED_NODES and self.dtype.kind != "b"):
            variable = new_variable(self.dtype, lanes)
            STATEMENTS.get().append(tirx.BufferStore(variable, expr, FIRST))
            self.expr, self.nodes = tirx.BufferLoad(variable, FIRST), 1

    __add__ = __radd__ = _binary("Add")
    __mul__ = __rmul__ = _binary("Mul")
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swap=True)
    __truediv__ = __floordiv__ = _binary("Div")
    __rtruediv__ = __rfloordiv__ = _binary("Div", swap=True)
    __mod__ = _binary("Mod")
    __and__ = __rand__ = _binary("BitwiseAnd")
    __or__ = __ror__ = _binary("BitwiseOr")
    __xor__ = __rxor__ = _binary("BitwiseXor")
    __lshift__, __rlshift__ = _binary("LShift"), _binary("LShift", swap=True)
    __rshift__, __rrshift__ = _binary("RShift"), _binary("RShift", swap=True)
    __lt__, __le__ = _binary("LT", result=bool), _binary("LE", result=bool)
    __gt__, __ge__ = _binary("GT", result=bool), _binary("GE", result=bool)
    equals = _binary("EQ", result=bool)

    def __neg__(self) -> Value:
        return self * -1 if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return Value(
            (tirx.Not if self.dtype.kind == "b" else tirx.BitwiseNot)(self.expr), self.dtype, self.lanes, [self]
        )

    def __abs__(self) -> Value:
        return self.call("llvm.fabs") if self.dtype.kind == "f" else select(self < 0, -self, self)

    def __bool__(self) -> bool:
        raise TypeError("this value is known only when the kernel runs; use `when` or `select`")

    def __getitem__(self, lanes: int | slice) -> Value:
        return self.shuffle([lanes] if isinstance(lanes, int) else range(self.lanes)[lanes])

    def shuffle(self, lanes: Iterable[int]) -> Value:
        lanes = list(lanes)
        if lanes == list(range(self.lanes)):
            return self
        if self.lanes == 1:
            return self.splat(len(lanes))
        return Value(tirx.Shuffle([self.expr], lanes), self.dtype, len(lanes), [self])

    def split(self, lanes: int) -> list[Value]:
        return [self[start : start + lanes] for start in range(0, self.lanes, lanes)]

    def splat(self, lanes: int) -> Value:
        return self if self.lanes == lanes else Value(tirx.Broadcast(self.expr, lanes), self.dtype, lanes, [self])

    def cast(self, dtype: DTypeLike) -> Value:
        """As in C: a float that does not fit the integer gives an undefined result."""
        if self.dtype == dtype:
            return self
        return Value(tirx.Cast(type_name(dtype, self.lanes), self.expr), dtype, self.lanes, [self])

    def view(self, dtype: DTypeLike) -> Value:
        """The same bits as another type, in as many lanes as they fill."""
        if self.dtype == dtype:
            return self
        lanes = self.lanes * self.dtype.itemsize // np.dtype(dtype).itemsize
        # TVM takes any reinterpreted literal zero for a null pointer.
        source = Value(self.expr, self.dtype) if isinstance(self.expr, tirx.IntImm) else self
        return Value(tirx.reinterpret(type_name(dtype, lanes), source.expr), dtype, lanes, [source])

    def call(self, name: str, *others: Any) -> Value:
        """An LLVM intrinsic whose operands and result are all of one type, such as `llvm.sqrt`."""
        operands = alike(self, *others)
        return intrinsic(name, self.dtype, operands[0].lanes, *operands)

    def fenced(self) -> Value:
        return self.call("llvm.arithmetic.fence")

    def fold(self, combine: Callable[[Value, Value], Value]) -> Value:
        """All lanes combined into a scalar, as a tree."""
        if self.lanes == 1:
            return self
        half = self.lanes // 2
        folded = combine(self[:half], self[half : 2 * half]).fold(combine)
        return combine(folded, self[self.lanes - 1]) if self.lanes % 2 else folded


type Index = Value | int
"""Indices are int64."""


def constant(number: Any, dtype: DTypeLike = np.int64, lanes: int = 1) -> Value:
    """`number` itself, if it is a Value already."""
    if isinstance(number, Value):
        return number.splat(lanes) if lanes > 1 else number
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return Value(tirx.FloatImm(str(dtype), float(dtype.type(number))), dtype, of=()).splat(lanes)
    if dtype == np.uint64:
        return constant(np.uint64(number).view(np.int64), lanes=lanes).view(dtype)
    return Value(tirx.IntImm(str(dtype), int(number)), dtype, of=()).splat(lanes)


def hidden(number: int) -> Value:
    """A small constant that LLVM does not know, so that it neither folds it nor unrolls a loop by it."""
    return constant(number, np.float32).fenced().cast(np.int64)


def alike(*operands: Any) -> list[Value]:
    """The operands as values of one type and width."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    dtype, lanes = values[0].dtype if values else np.int64, max((value.lanes for value in values), default=1)
    if any(value.dtype != dtype for value in values):
        raise TypeError(f"types differ: {[str(value.dtype) for value in values]}")
    return [constant(operand, dtype, lanes) for operand in operands]


def intrinsic(name: str, dtype: DTypeLike, lanes: int, *operands: Value) -> Value:
    call = tirx.call_llvm_pure_intrin(type_name(dtype, lanes), name, *(operand.expr for operand in operands))
    return Value(call, dtype, lanes)


def select(condition: Value, if_true: Any, if_false: Any) -> Value:
    left, right = alike(if_true, if_false)
    lanes = max(left.lanes, condition.lanes)
    parts = [part.splat(lanes) for part in (condition, left, right)]
    return Value(tirx.Select(*(part.expr for part in parts)), left.dtype, lanes, parts)


def maximum(left: Any, right: Any) -> Value:
    """`right` if either is NaN."""
    left, right = alike(left, right)
    return select(left > right, left, right)


def minimum(left: Any, right: Any) -> Value:
    """`right` if either is NaN."""
    left, right = alike(left, right)
    return select(left < right, left, right)


def fma(left: Value, right: Any, addend: Any) -> Value:
    """left * right + addend, fused where the CPU can."""
    return left.call("llvm.fmuladd", right, addend)


def concat(parts: Sequence[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    lanes = sum(part.lanes for part in parts)
    return Value(tirx.Shuffle([part.expr for part in parts], list(range(lanes))), parts[0].dtype, lanes, parts)


def interleave(parts: Sequence[Value]) -> Value:
    """Lane 0 of each part, then lane 1 of each, and so on."""
    lanes = parts[0].lanes
    return concat(parts).shuffle(part * lanes + lane for lane in range(lanes) for part in range(len(parts)))
