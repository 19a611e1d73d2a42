"""Ascend's 64-bit requantization word.

Bits 13-31 hold the top 19 bits of a float32 scale, bits 37-45 a signed offset, and bit 46 is set for int8 output.
"""

import numpy as np

from ..tensors import Array

SCALE_MASK = 0xFFFFE000
SCALE_UNIT = 0x2000
"""The last place of a 19-bit scale, in the bits of a float32."""
OFFSET_SHIFT, OFFSET_BITS = 37, 9
OFFSET_RANGE = -256, 255
INT8_FLAG = 1 << 46
_SIGN, _EXPONENT = 0x80000000, 0x7F800000
_ROUNDS_TO_INFINITY = np.uint32(0x7F7FF000).view(np.float32)
_BLOCK = 2**15
"""Elements packed at a time, so that every temporary stays in the cache."""


class UnpackableError(ValueError):
    """A value that no word can hold. Callers add where it came from."""


def pack(scale: Array, offset: Array | None, round_mode: str) -> Array:
    """uint64 words from float32 scales and offsets that broadcast against each other."""
    _require_below("scale", scale, _ROUNDS_TO_INFINITY if round_mode == "nearest" else np.inf)
    shape = scale.shape
    if offset is not None:
        _require_below("offset", offset, np.inf)
        shape = np.broadcast_shapes(shape, offset.shape)
        offset = offset.reshape(1) if offset.size == 1 else np.broadcast_to(offset, shape).reshape(-1)
    bits = np.broadcast_to(scale, shape).reshape(-1).view(np.uint32)
    halves = np.empty((len(bits), 2), "<u4")
    for start in range(0, len(bits), _BLOCK):
        block = slice(start, start + _BLOCK)
        halves[block, 0] = _nearest(bits[block]) if round_mode == "nearest" else bits[block] & SCALE_MASK
        halves[block, 1] = _high_half(offset if offset is None or offset.size == 1 else offset[block])
    return halves.view("<u8").reshape(shape)


def unpack(words: Array) -> tuple[Array, Array]:
    """The float32 scales and int32 offsets in uint64 or int64 words."""
    scale = np.asarray(words.astype(np.uint32) & SCALE_MASK).view(np.float32)
    # Shifting the offset to the top first extends its sign.
    offset = words.astype(np.int64) << (64 - OFFSET_SHIFT - OFFSET_BITS) >> (64 - OFFSET_BITS)
    return scale, np.asarray(offset, np.int32)


def _nearest(bits: Array) -> Array:
    rounded = bits + (SCALE_UNIT // 2 - 1) + (bits // SCALE_UNIT & 1) & SCALE_MASK
    is_normal = bits & _EXPONENT != 0
    return rounded if is_normal.all() else np.where(is_normal, rounded, bits & _SIGN)


def _high_half(offset: Array | None) -> Array | int:
    whole = 0 if offset is None else np.rint(offset).clip(*OFFSET_RANGE).astype(np.int32)
    return (whole & (2**OFFSET_BITS - 1)) << (OFFSET_SHIFT - 32) | INT8_FLAG >> 32


def _require_below(role: str, values: Array, limit: float | np.floating) -> None:
    if -limit < values.min(initial=0) and values.max(initial=0) < limit:
        return
    index = np.unravel_index(np.argmin(np.abs(values) < limit), values.shape)
    cause = "which would round to infinity; truncate it" if np.isfinite(values[index]) else "but must be finite"
    raise UnpackableError(f"{role}{list(map(int, index)) or ''} is {values[index]!s}, {cause}")
