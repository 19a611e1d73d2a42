"""The distribution of a tensor's values, in one pass and bounded memory."""

from dataclasses import dataclass, field

import numpy as np

from ....dialects.tensors import Array

BINS = 2**15
MOST_EXACT = 2**15
"""Up to this many values are kept as they are."""


@dataclass
class Histogram:
    """Bins span [-2^exponent, 2^exponent), so that a wider range merges whole bins. Zeros are counted apart."""

    exact: Array = field(default_factory=lambda: np.zeros(0, np.float32))
    counts: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    exponent: int = -100
    zeros: int = 0

    def add(self, values: Array, peak: float) -> None:
        """`peak` is at least the greatest magnitude of `values`."""
        values = values.ravel()
        if not self.counts.size and self.exact.size + values.size <= MOST_EXACT:
            self.exact = np.concatenate([self.exact, values])
            return
        self._widen(int(np.frexp(peak)[1]) if peak else self.exponent)
        bins = values * np.float32(2.0**-self.exponent * BINS / 2)
        bins += np.float32(BINS / 2)
        counts, zeros = np.bincount(bins.astype(np.intp), minlength=BINS + 1), np.count_nonzero(values == 0)
        counts[BINS // 2] -= zeros
        counts[BINS - 1] += counts[BINS]
        self.counts += counts[:BINS]
        self.zeros += int(zeros)

    def _widen(self, exponent: int) -> None:
        if not self.counts.size:
            exact, self.exact, self.counts = self.exact, self.exact[:0].copy(), np.zeros(BINS, np.int64)
            self.add(exact, float(np.abs(exact).max(initial=0)))
        if exponent > self.exponent:
            merged = self.counts.reshape(-1, 2 ** min(exponent - self.exponent, BINS.bit_length() - 2)).sum(1)
            self.counts, self.exponent = np.pad(merged, (BINS - merged.size) // 2), exponent

    def merge(self, other: Histogram) -> None:
        """This uses `other` up."""
        if other.counts.size:
            self._widen(other.exponent)
            other._widen(self.exponent)
            self.counts, self.zeros = self.counts + other.counts, self.zeros + other.zeros
        self.add(other.exact, float(np.abs(other.exact).max(initial=0)))

    @property
    def edges(self) -> Array:
        return np.linspace(-(2.0**self.exponent), 2.0**self.exponent, BINS + 1)

    def points(self) -> tuple[Array, Array]:
        """The values other than zero, ascending, and how often each came."""
        if not self.counts.size:
            return np.unique(self.exact[self.exact != 0].astype(np.float64), return_counts=True)
        filled = np.flatnonzero(self.counts)
        return self.edges[filled] + 2.0**self.exponent / BINS, self.counts[filled]

    def binned(self, bins: int, peak: float) -> Array:
        """The counts, zeros included, of an odd number of bins over [-peak, peak]."""
        if not self.counts.size:
            return np.histogram(self.exact, bins, (-peak, peak))[0]
        below = np.interp(np.linspace(-peak, peak, bins + 1)[1:-1], self.edges, np.r_[0, self.counts.cumsum()])
        counts = np.diff(np.rint(np.r_[0, below, self.counts.sum()]))
        counts[bins // 2] += self.zeros
        return counts
