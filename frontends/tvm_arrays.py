"""TVM's binary arrays, which `.params` files and the constants in Relay's metadata hold."""

import math
import struct
from typing import Any

import numpy as np

from ..dialects.limits import MAX_RANK
from ..dialects.tensors import Array

LIST_MAGIC = struct.pack("<Q", 0xF7E58D4F05049CB7)
_ARRAY_MAGIC = 0xDD5E40F096B4A13F
_KINDS = {0: "i", 1: "u", 2: "f", 6: "b"}
_BFLOAT = 4


class ArrayReader:
    """Reads from the front of `data`, without copying. Raises ValueError where it is damaged."""

    def __init__(self, data: bytes) -> None:
        self.rest = memoryview(data)

    def named_arrays(self) -> dict[str, Array]:
        *_, count = self._unpack("<3Q")
        names = [str(self._take(*self._unpack("<Q")), "utf-8") for _ in range(count)]
        if self._unpack("<Q") != (count,):
            raise ValueError("it has different numbers of names and arrays")
        return {name: self.array() for name in names}

    def array(self) -> Array:
        magic, rank, code, bits, lanes = self._unpack("<Q16xIBBH")
        if magic != _ARRAY_MAGIC or rank > MAX_RANK:
            raise ValueError("an array's header is damaged")
        *shape, length = self._unpack(f"<{rank + 1}Q")
        kind = "b" if (code, bits) == (1, 1) else "u" if (code, bits) == (_BFLOAT, 16) else _KINDS.get(code)
        if lanes != 1 or (name := f"{kind}{-(-bits // 8)}") not in "b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split():
            raise ValueError(f"an array has an element type of code {code} and {bits} bits, which is not supported")
        if math.prod(shape) * np.dtype(name).itemsize != length:
            raise ValueError(f"an array of shape {shape} cannot have {length} bytes")
        array = np.require(np.frombuffer(self._take(length), f"<{name}").reshape(shape), requirements="A")
        return (array.astype(np.uint32) << 16).view(np.float32) if code == _BFLOAT else array

    def _take(self, length: int) -> memoryview:
        if length > len(self.rest):
            raise ValueError("the data ends too early")
        taken, self.rest = self.rest[:length], self.rest[length:]
        return taken

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout)))
