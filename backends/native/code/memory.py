"""Typed pointers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ....dialects.tensors import DType
from .flow import effect
from .tir import tirx, tvm
from .values import STATEMENTS, Index, Value, concat, constant, select

CACHE_LINE = 64


@dataclass(frozen=True)
class Memory:
    """Indices count elements. Nothing need be aligned.

    LLVM is told that pointers from separate calls of `at_address` never overlap.
    """

    buffer: Any
    address: Value
    dtype: DType
    offset: Index = 0

    @staticmethod
    def at_address(address: Value, dtype: DTypeLike) -> Memory:
        buffer = tirx.decl_buffer((2**62,), "uint8", "memory")
        STATEMENTS.get().append(tirx.DeclBuffer(buffer, data=pointer(address)))
        return Memory(buffer, address, np.dtype(dtype))

    def at(self, index: Index) -> Memory:
        return replace(self, offset=self._byte(index))

    def unless(self, condition: Value, other: Memory) -> Memory:
        """`other` where the condition holds, for reading. LLVM still takes it to be this memory."""
        return replace(self, offset=select(condition, other.address + other.offset - self.address, self.offset))

    def view(self, dtype: DTypeLike) -> Memory:
        return replace(self, dtype=np.dtype(dtype))

    def load(self, index: Index = 0, lanes: int = 1, stride: int = 1) -> Value:
        """With a stride of 0, the one element as a scalar."""
        if lanes > 1 and stride != 1:
            return concat([self.load(index + lane * stride) for lane in range(lanes if stride else 1)])
        size = lanes * self.dtype.itemsize
        data = Value(tirx.BufferLoad(self.buffer, [self._bytes(index, size)]), np.uint8, size)
        return data > 0 if self.dtype.kind == "b" else data.view(self.dtype)

    def store(self, index: Index, value: Value, stride: int = 1) -> None:
        if value.dtype != self.dtype:
            raise TypeError(f"cannot store {value.dtype} as {self.dtype}")
        if value.lanes > 1 and stride != 1:
            for lane in range(value.lanes):
                self.store(index + lane * stride, value[lane])
            return
        data = value.cast(np.uint8) if self.dtype.kind == "b" else value.view(np.uint8)
        STATEMENTS.get().append(tirx.BufferStore(self.buffer, data.expr, [self._bytes(index, data.lanes)]))

    def prefetch(self, index: Index, count: int = 1, to_write: bool = False) -> None:
        """Start loading into the second-level cache, or taking the lines from other cores. Any address is safe."""
        for line in range(0, count, CACHE_LINE // self.dtype.itemsize):
            effect("llvm.prefetch", pointer(self.address + self._byte(index + line)), int(to_write), 2, 1)

    def _byte(self, index: Index) -> Index:
        scaled = index * self.dtype.itemsize if self.dtype.itemsize > 1 else index
        return scaled if isinstance(self.offset, int) and not self.offset else self.offset + scaled

    def _bytes(self, index: Index, size: int) -> Any:
        first = constant(self._byte(index)).expr
        return first if size == 1 else tirx.Ramp(first, constant(1).expr, size)


def pointer(address: Value) -> Any:
    return tirx.reinterpret(tvm.ir.PointerType(tvm.ir.PrimType("uint8"), "global"), address.view(np.uint64).expr)
