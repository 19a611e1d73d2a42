"""Multiplying integers by a real number, in integers."""

from typing import Any

import numpy as np

from ...dialects.tensors import Array


def multiplier_and_shift(ratio: Any) -> tuple[Array, Array]:
    """The 31-bit multiplier m and the shift s for which m * 2^(s - 31) is nearest to `ratio`, up to 2^29."""
    fraction, shift = np.frexp(np.clip(np.asarray(ratio, np.float64), -(2.0**29), 2.0**29))
    multiplier = np.trunc(fraction * 2**31 + np.copysign(0.5, fraction)).astype(np.int64)
    carried = np.abs(multiplier) == 2**31
    return np.where(carried, multiplier // 2, multiplier), (shift + carried).astype(np.int64)


def rounding_shift(x: Array, amount: Any, ties: str) -> Array:
    """x / 2^amount to the nearest integer, for int64 x below 2^62 and an amount that is not negative."""
    amount = np.minimum(amount, 63)
    half = (np.uint64(1) << amount.astype(np.uint64) >> np.uint64(1)).astype(np.int64)
    pull = {"up": 0, "away": x < 0, "even": 1 - (x >> amount & 1)}[ties]
    return (x + half - pull * (amount > 0)) >> amount


def fixed_point_multiply(x: Array, multiplier: Any, shift: Any, ties: str) -> Array:
    """round(x * multiplier * 2^(shift - 31)) as int64."""
    x, amount = x.astype(np.int64), 31 - np.asarray(shift, np.int64)
    narrow = rounding_shift(x * multiplier, amount, ties)
    if np.abs(x).max(initial=0) < 2**31:
        return narrow
    # The product needs more than 64 bits. Its lowest 31 only matter in whether they are all zero.
    low = (x & (2**31 - 1)) * multiplier
    high = ((x >> 31) * multiplier + (low >> 31)) * 2 + (low & (2**31 - 1) != 0)
    return np.where(amount > 31, rounding_shift(high, np.maximum(amount - 30, 0), ties), narrow)
