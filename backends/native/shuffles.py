"""Small tables looked up by byte shuffles, and arithmetic on the 16-bit words that they give.

A vector of bytes widens to two of words in the order that CPUs do it, 16 bytes at a time; `narrowed` undoes that.
"""

from collections.abc import Sequence

import numpy as np

from ...dialects.tensors import DType
from .code import Memory, Value, concat, constant, intrinsic, maximum, minimum, select
from .isa import INT16, INT32, INT64, UINT8, UINT16, UINT32, Isa


class Shuffles:
    def __init__(self, isa: Isa) -> None:
        self.lanes = isa.vector_bytes
        self.is_arm = "neon" in isa.features
        is_x86 = "avx2" in isa.features
        self._x86 = {32: "llvm.x86.avx2.{}", 64: "llvm.x86.avx512.{}.512"}[self.lanes] if is_x86 else None

    def flags(self, set_lanes: Sequence[bool]) -> Value:
        words = (np.array(set_lanes, UINT8) * 255).view(INT64)
        return concat([constant(int(word)) for word in words]).view(UINT8)

    def _look_up(self, table: Memory, index: Value) -> Value:
        """table[index] for an index below 16, and 0 for one whose top bit is set."""
        if self._x86 or self.is_arm:
            name = self._x86.format("pshuf.b") if self._x86 else "llvm.aarch64.neon.tbl1"
            return intrinsic(name, UINT8, self.lanes, table.load(0, self.lanes), index)
        entries = concat([table.load((index[lane] & 15).cast(INT64)) for lane in range(self.lanes)])
        return select(index < 128, entries, 0)

    def words(self, planes: Sequence[Memory], index: Value) -> list[Value]:
        """Entries of the table whose low and high bytes are `planes`."""
        both, lanes = concat([self._look_up(plane, index) for plane in planes]), self.lanes
        halves = ([lane for lane in range(lanes) if lane // 8 % 2 == half] for half in range(2))
        return [both.shuffle(lane + plane for lane in half for plane in (0, lanes)).view(INT16) for half in halves]

    def narrowed(self, halves: Sequence[Value], dtype: DType) -> Value:
        """Words as bytes, saturated."""
        if self._x86:
            name = "packsswb" if dtype.kind == "i" else "packuswb"
            return intrinsic(self._x86.format(name), dtype, self.lanes, *halves)
        return minimum(maximum(concat(halves), np.iinfo(dtype).min), np.iinfo(dtype).max).cast(dtype)

    def pair_products(self, left: Value, right: Value) -> Value:
        """Sums of two products each. Which products meet in a lane is left open."""
        if self._x86:
            name = self._x86.format("pmadd.wd" if self.lanes == 32 else "pmaddw.d")
            return intrinsic(name, INT32, self.lanes // 4, left, right).view(UINT32)
        first, second = (left.cast(INT32) * right.cast(INT32)).view(UINT32).split(self.lanes // 4)
        return first + second

    def rounded_product(self, left: Value, right: Value) -> Value:
        """(left * right + 2^14) >> 15"""
        if self._x86 or self.is_arm:
            name = self._x86.format("pmul.hr.sw") if self._x86 else "llvm.aarch64.neon.sqrdmulh"
            return intrinsic(name, INT16, left.lanes, left, right)
        return ((left.cast(INT32) * right.cast(INT32) + 2**14) >> 15).cast(INT16)

    def high_product(self, left: Value, right: Value) -> Value:
        """(left * right) >> 16, unsigned."""
        if self._x86:
            return intrinsic(self._x86.format("pmulhu.w"), UINT16, left.lanes, left, right)
        return ((left.cast(UINT32) * right.cast(UINT32)) >> 16).cast(UINT16)
