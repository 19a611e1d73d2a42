"""What a kernel is: a description that alone decides its code, and arguments that it gets when it runs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...dialects.tensors import Array, DType
from .code import Function, Index, Memory, Value, loop
from .isa import Isa
from .views import ALIGNMENT, View


class Frame:
    """What the code of a kernel can reach. Every thread runs that code, and takes its own share of the work."""

    def __init__(self, isa: Isa, arguments: dict[str, Memory], thread: Value, threads: Value, scratch: Value) -> None:
        self.isa, self.arguments, self.thread, self.threads = isa, arguments, thread, threads
        self._scratch, self.scratch_size = scratch, 0

    def __getitem__(self, name: str) -> Memory:
        return self.arguments[name]

    def scratch(self, dtype: DTypeLike, count: int) -> Memory:
        """Memory of this thread's own, with no set content. Reading a few vectors past its end is safe."""
        memory = Memory.at_address(self._scratch + self.scratch_size, dtype)
        self.scratch_size += (count * memory.dtype.itemsize // ALIGNMENT + 5) * ALIGNMENT
        return memory

    def span(self, tasks: int) -> tuple[Value, Value]:
        return self.thread * tasks // self.threads, (self.thread + 1) * tasks // self.threads

    @contextmanager
    def share(self, tasks: int) -> Iterator[Value]:
        """A loop over this thread's share of `tasks`."""
        with loop(*self.span(tasks)) as task:
            yield task


class Kernel(ABC):
    """A frozen dataclass. Layers whose kernels are equal share code, and its `repr` keys the cache."""

    @abstractmethod
    def emit(self, frame: Frame) -> None: ...


@dataclass(frozen=True)
class Routine:
    """A kernel with the names and types of its arguments: all that its code depends on."""

    kernel: Kernel
    isa: Isa
    parameters: tuple[tuple[str, DType], ...]

    def write(self, symbol: str) -> tuple[Any, int]:
        """The TIR function, and the bytes of scratch that each thread needs.

        Argument i lies at bases[record[2 i]] + record[2 i + 1].
        """
        function = Function(symbol, 5)
        with function.body() as (thread, threads, scratch, record_address, bases_address):
            record, bases = (Memory.at_address(address, np.int64) for address in (record_address, bases_address))
            arguments = {
                name: Memory.at_address(bases.load(record.load(2 * index)) + record.load(2 * index + 1), dtype)
                for index, (name, dtype) in enumerate(self.parameters)
            }
            frame = Frame(self.isa, arguments, thread, threads, scratch)
            self.kernel.emit(frame)
        return function.tir, frame.scratch_size


class Call:
    """One run of a kernel. An array among its arguments is a constant."""

    def __init__(self, kernel: Kernel, arguments: dict[str, View | Array]) -> None:
        self.kernel = kernel
        self.arguments = {name: a if isinstance(a, View) else View.of(a) for name, a in arguments.items()}

    def routine(self, isa: Isa) -> Routine:
        return Routine(self.kernel, isa, tuple((name, view.dtype) for name, view in self.arguments.items()))


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def divide(index: Value, size: int) -> tuple[Index, Index]:
    """As `divmod`, for an index that is not negative. Unsigned division is cheaper."""
    quotient = (index.view(np.uint64) // size).view(np.int64) if size > 1 else index
    return quotient, index - quotient * size if size > 1 else 0
