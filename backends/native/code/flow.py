"""Functions, loops, branches and variables."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .tir import tirx, tvm
from .values import FIRST, STATEMENTS, Index, Value, constant, new_variable


@contextmanager
def block() -> Iterator[list[Any]]:
    statements: list[Any] = []
    token = STATEMENTS.set(statements)
    try:
        yield statements
    finally:
        STATEMENTS.reset(token)


def sequence(statements: Sequence[Any]) -> Any:
    return tirx.SeqStmt(statements) if len(statements) > 1 else statements[0] if statements else tirx.Evaluate(0)


class Function:
    """A C function of int64 arguments, written inside `with function.body() as arguments`."""

    def __init__(self, name: str, arguments: int) -> None:
        self.name = name
        self.arguments = [tirx.Var(f"argument{index}", "int64") for index in range(arguments)]

    @contextmanager
    def body(self) -> Iterator[list[Value]]:
        with block() as statements:
            yield [Value(argument, np.int64, of=()) for argument in self.arguments]
        statements.append(tirx.Return(constant(0, np.int32).expr))
        function = tirx.PrimFunc(self.arguments, sequence(statements), ret_type=tvm.ir.PrimType("int32"))
        self.tir = function.with_attr("global_symbol", self.name)


def call(name: str, *arguments: Index) -> None:
    """Call a C function, by its symbol."""
    STATEMENTS.get().append(tirx.Evaluate(tirx.call_extern("int32", name, *(constant(a).expr for a in arguments))))


def effect(name: str, *arguments: Any) -> None:
    """An LLVM intrinsic that has no result."""
    STATEMENTS.get().append(tirx.Evaluate(tirx.call_llvm_intrin("void", name, *arguments)))


@contextmanager
def while_loop(condition: Callable[[], Value]) -> Iterator[None]:
    holds = Cell(condition().cast(np.int32))
    with block() as statements:
        yield
        holds.value = condition().cast(np.int32)
    STATEMENTS.get().append(tirx.While(tirx.BufferLoad(holds.buffer, FIRST) > 0, sequence(statements)))


@contextmanager
def loop(first: Index, stop: Index | None = None, parallel: bool = False) -> Iterator[Value]:
    """As `range`."""
    first, count = (0, first) if stop is None else (first, stop - first)
    counter = tirx.Var("i", "int64")
    extent = constant(count).expr
    with block() as statements:
        index = Value(counter, np.int64, of=())
        yield index if stop is None else index + first
    kind = tirx.ForKind.PARALLEL if parallel else tirx.ForKind.SERIAL
    STATEMENTS.get().append(tirx.For(counter, constant(0).expr, extent, kind, sequence(statements)))


def pieces(total: int, size: int) -> Iterator[tuple[Index, int]]:
    """Covers `total` in pieces: the `for` body is written once in a loop over whole ones, and once for the rest."""
    if total >= 2 * size:
        with loop(total // size) as index:
            yield index * size, size
    elif total >= size:
        yield 0, size
    if total % size:
        yield total - total % size, total % size


def vectors_of(total: int, lanes: int) -> Iterator[tuple[Index, int]]:
    """As `pieces`, with the rest in powers of two, for which CPUs have loads and stores."""
    first = total - total % lanes
    yield from pieces(first, lanes)
    while first < total:
        lanes = 1 << (total - first).bit_length() - 1
        yield first, lanes
        first += lanes


@contextmanager
def when(condition: Value, likely: bool = False) -> Iterator[None]:
    if likely:
        condition = condition.call("llvm.expect", True)
    with block() as statements:
        yield
    STATEMENTS.get().append(tirx.IfThenElse(condition.expr, sequence(statements), None))


@contextmanager
def otherwise() -> Iterator[None]:
    """Must directly follow a `when`."""
    branch = STATEMENTS.get().pop()
    with block() as statements:
        yield
    STATEMENTS.get().append(tirx.IfThenElse(branch.condition, branch.then_case, sequence(statements)))


class Cell:
    """A variable, which LLVM keeps in a register."""

    def __init__(self, initial: Value) -> None:
        self.dtype, self.lanes = initial.dtype, initial.lanes
        self.buffer = new_variable(self.dtype, self.lanes)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(tirx.BufferLoad(self.buffer, FIRST), self.dtype, self.lanes)

    @value.setter
    def value(self, value: Value) -> None:
        STATEMENTS.get().append(tirx.BufferStore(self.buffer, value.expr, FIRST))
