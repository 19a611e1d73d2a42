"""What calibration keeps of one tensor."""

import math
from dataclasses import dataclass

import numpy as np

from ....dialects.tensors import Array
from .histogram import Histogram

_WIDE = 1024
"""NumPy reduces quickly only along rows of about this length."""


@dataclass
class Summary:
    """`low`, `high` and `total` have an entry for each channel, of which each has seen `count` values."""

    axis: int
    low: Array
    high: Array
    total: Array
    count: int
    samples: int
    row_power: float
    """The sum over samples of the mean squared range of a token; 0 for a feature map."""
    histogram: Histogram | None = None

    @classmethod
    def of(cls, rows: Array, axis: int, samples: int = 1, are_tokens: bool = True) -> Summary:
        """`rows` is [count, channels]."""
        count, channels = rows.shape
        fold = math.gcd(count, 2 ** (_WIDE // channels).bit_length())
        wide = rows.reshape(-1, fold * channels)
        with np.errstate(all="ignore"):
            low, high, total = (
                ufunc.reduce(ufunc.reduce(wide).reshape(fold, -1)) for ufunc in (np.minimum, np.maximum, np.add)
            )
            some = rows[:: count // 8 + 1]
            power = np.square(some.max(1, initial=0) - some.min(1, initial=0), dtype=float).mean() if are_tokens else 0
        return cls(axis, low, high, total.astype(np.float64), count, samples, float(power) * samples)

    def merge(self, other: Summary) -> None:
        self.low, self.high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        with np.errstate(all="ignore"):
            self.total = self.total + other.total
        self.count, self.samples = self.count + other.count, self.samples + other.samples
        self.row_power += other.row_power
        if self.histogram and other.histogram:
            self.histogram.merge(other.histogram)

    @property
    def reach(self) -> Array:
        """Each channel's greatest magnitude."""
        return np.maximum(self.high, -self.low)

    @property
    def is_finite(self) -> bool:
        """False also for a tensor that holds masks such as the lowest float."""
        return bool(self.reach.max() < 1e30)

    @property
    def mean(self) -> Array:
        return self.total / self.count

    @property
    def headroom(self) -> float:
        """By how much new data may pass a single channel's range. The fewer values it has seen, the more."""
        return float(np.clip(np.sqrt(np.log(2**15) / np.log(max(self.count, 2))), 1, 2))
