"""TVM's binary arrays, which `.params` files and the constants in Relay's metadata hold."""

import math
import struct
from typing import Any

import numpy as np

from ..dialects.limits import MAX_RANK
from ..dialects.tensors import Array

LIST_MAGIC = struct.pack("<Q", 0xF7E58D4F05049CB7)
_ARRAY_MAGIC = 0xDD5E40F096B4A13F
_BFLOAT = 4
_DTYPES = {
    **{(code, 8 * size): f"{kind}{size}" for code, kind in enumerate("iu") for size in (1, 2, 4, 8)},
    **{(2, 8 * size): f"f{size}" for size in (2, 4, 8)},
    (1, 1): "b1",
    (6, 8): "b1",
    (_BFLOAT, 16): "u2",
}
"""By DLPack's code and number of bits."""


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
        if lanes != 1 or (name := _DTYPES.get((code, bits))) is None:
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
