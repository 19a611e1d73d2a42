"""How a tensor's values are spread, beside the range that the quantizer chose for it."""

from typing import NamedTuple

import numpy as np

from ...dialects.tensors import Array
from .matching import Grid
from .noise import MASKED

BINS = 64
_FINE_BINS = 512


class Histogram(NamedTuple):
    """Equal bins from `low` to `high`."""

    low: float
    high: float
    counts: list[int]


class Spread:
    """Each array is binned finely over its own range, since the whole range is known only at the end."""

    def __init__(self) -> None:
        self._centres: list[Array] = []
        self._counts: list[Array] = []
        self._clipped = self._seen = 0
        self.range: tuple[float, float] | None = None

    def add(self, values: Array) -> None:
        low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
        if not -MASKED < low <= high < MASKED:
            if (values := values[np.abs(values) < MASKED]).size:
                self.add(values)
            return
        width = max((high - low) / (_FINE_BINS - 1), 1e-30)
        places = (np.subtract(values, low, dtype="float32").ravel() / np.float32(width) + 0.5).astype("int16")
        self._counts.append(counts := np.bincount(places))
        self._centres.append(np.minimum(low + width * np.arange(len(counts)), high))

    def clip(self, values: Array, grid: Grid) -> None:
        """Count the values that lie more than rounding away from the grid's range, which may differ by channel."""
        low, high, slack = grid.real(grid.low), grid.real(grid.high), grid.scale / 2
        self._clipped += int(np.count_nonzero(values < low - slack) + np.count_nonzero(values > high + slack))
        self._seen += values.size
        self.range = float(low.min()), float(high.max())

    @property
    def clipped(self) -> float | None:
        return self._clipped / self._seen if self._seen else None

    def histogram(self) -> Histogram:
        centres, weights = np.concatenate([[], *self._centres]), np.concatenate([[], *self._counts])
        ends = [*(self.range or ()), *((centres.min(), centres.max()) if centres.size else (0,))]
        counts, edges = np.histogram(centres, BINS, (min(ends), max(ends)), weights=weights)
        return Histogram(float(edges[0]), float(edges[-1]), counts.astype(int).tolist())
