"""`quant.qsoftmax`: its tables, which the native kernel shares, and its arithmetic. docs/softmax.md has the bound.

The weight of an element that lies d below its row's maximum is a product of two entries of 16-entry tables,
which a CPU looks up with byte shuffles: e^(-s d) = H[d >> k] * L[d mod 2^k].
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...dialects import quant
from ...dialects.tensors import Array
from .interpreter import define
from .quantized import saturate

WORD = 2**15 - 1
"""The largest factor: both are signed 16-bit numbers."""
STEP_BITS = 6
"""Fraction bits of a result before it is rounded."""
MOST_GAIN = 44_000
"""Up to this gain, a 15-bit weight is precise to about a hundredth of a step."""
NEGLIGIBLE_SUM = 3e-5
"""What a whole row of elements beyond the tables' reach may weigh, beside a maximum of 1."""
LEAST_TOTAL = 2**29
"""Below the weight of any maximum. It stands for the sum of a row that is all masked."""
_LIMIT = 2**62


class Tables(NamedTuple):
    digit_bits: int
    """k"""
    low: Array
    """L"""
    high: Array
    """The top 15 bits of H, rounded."""
    rest: Array
    """What is left of H, in units of 2^-rest_bits."""
    rest_bits: int
    numerator: int
    """A row's gain is this, over the sum of its weights."""
    least_unsaturated: int
    """Rows with a smaller sum saturate far past the output's range, and use `scaled`."""
    scaled: Array
    """For each d, the weight times 2^-14 / scale."""

    @property
    def reach(self) -> int:
        """The largest d that the tables tell apart."""
        return (16 << self.digit_bits) - 1

    def by_distance(self) -> tuple[Array, Array, Array]:
        """For each d from 0 to 255: `high` times `low`, `rest` times `low`, and `scaled`."""
        upper, lower = np.divmod(np.minimum(np.arange(256), self.reach), 1 << self.digit_bits)
        return self.high[upper] * self.low[lower], self.rest[upper] * self.low[lower], self.scaled


@lru_cache(maxsize=256)
def tables(input_scale: float, scale: float, length: int) -> Tables:
    input_scale = min(input_scale, 2000.0)  # by then every weight but the maximum's is 0, whatever the scale
    needed = math.log(max(length, 1) / NEGLIGIBLE_SUM)
    digit_bits = next((bits for bits in range(4) if ((16 << bits) - 1) * input_scale >= needed), 4)
    low = np.resize(low_table(input_scale, 1 << digit_bits), 16)
    rest_bits = min(max((length - 1).bit_length(), 10), 15)
    whole = np.rint(np.exp(-input_scale * (np.arange(16) << digit_bits)) * (WORD << rest_bits)).astype(np.int64)
    high = (whole + (1 << rest_bits - 1)) >> rest_bits
    numerator = round(min(2 ** (15 + 16 + STEP_BITS) / scale, _LIMIT))
    least_unsaturated = numerator // MOST_GAIN if numerator < _LIMIT else 2 * _LIMIT - 1
    exponents = math.log(WORD * low[0] / 2**14) - math.log(scale) - input_scale * np.arange(256)
    scaled = np.rint(np.exp(np.minimum(exponents, math.log(_LIMIT)))).astype(np.int64)
    return Tables(digit_bits, low, high, whole - (high << rest_bits), rest_bits, numerator, least_unsaturated, scaled)


def low_table(input_scale: float, entries: int) -> Array:
    """round(a e^(-s j)). Any factor a cancels in a softmax, so it is the one with which the roundings agree best."""
    exact = np.exp(-input_scale * np.arange(entries))[:, None] * np.arange(WORD, WORD * 3 // 4, -1)
    errors = np.rint(exact) / exact
    return np.rint(exact[:, np.argmin(np.ptp(errors, axis=0))]).astype(np.int64)


@define(quant.QSoftmaxOp)
def _qsoftmax(op: quant.QSoftmaxOp, x: Array, mask: Array | None = None) -> Array:
    table = tables(op.input_scale, op.scale, x.shape[op.axis])
    kept = np.broadcast_to(True if mask is None else mask, x.shape)
    top = x.max(op.axis, keepdims=True, initial=np.iinfo(x.dtype).min, where=kept)
    distance = np.where(kept, top.astype(np.int16) - x, 256)
    weights, rests, scaled = (np.append(entries, 0)[distance] for entries in table.by_distance())

    total = weights.sum(op.axis, keepdims=True) + (rests.sum(op.axis, keepdims=True) >> table.rest_bits)
    total = np.maximum(total, LEAST_TOTAL)

    gain = (table.numerator + (total >> 1)) // total
    steps = (((weights + 2**14) >> 15) * gain + 2 ** (15 + STEP_BITS)) >> (16 + STEP_BITS)
    if (saturates := total < table.least_unsaturated).any():
        exact = (np.minimum(scaled, total >> 5) * (2**62 // (total >> 4)) + 2**51) >> 52
        steps = np.where(saturates, exact, steps)
    return saturate(op, steps, op.zero_point)
