"""The ways to choose a tensor's range from its statistics."""

from collections.abc import Callable

import numpy as np

from ....dialects.tensors import Array
from ..config import QConfig
from ..grids import Format
from .histogram import Histogram
from .summary import Summary

Range = tuple[float, float]
KL_BINS = 8001


def choose_range(summary: Summary, mode: str, format: Format, config: QConfig) -> Range:
    whole = min(float(summary.low.min()), 0), max(float(summary.high.max()), 0)
    if mode == "minmax" or whole == (0, 0) or not summary.histogram:
        return whole
    low, high = _METHODS[mode](summary.histogram, whole, format, config)
    return max(low, whole[0]), min(high, whole[1])


def _percentile(histogram: Histogram, whole: Range, format: Format, config: QConfig) -> Range:
    """Of the values other than zero, or a sparse tensor would be clipped far more than a dense one."""
    values, counts = histogram.points()
    spare = (1 - config.percentile) * counts.sum()
    if spare < 1:
        return whole
    first, last = (np.searchsorted(ordered.cumsum(), spare, "right") for ordered in (counts, counts[::-1]))
    return min(float(values[first]), 0), max(float(values[-1 - last]), 0)


def _least_squares(histogram: Histogram, whole: Range, format: Format, config: QConfig) -> Range:
    values, counts = histogram.points()

    def error(bounds: Range) -> float:
        width = 2 * max(-bounds[0], bounds[1]) if format.low == -format.high else bounds[1] - bounds[0]
        clipped = np.square(values - values.clip(*bounds)) @ counts
        return clipped + counts.sum() * (width / format.steps) ** 2 / 12

    shares = np.geomspace(1, 1 / 64, 120)
    low, high = min(((whole[0] * share, whole[1] * share) for share in shares), key=error)
    low, high = min(((whole[0] * share, high) for share in shares), key=error)
    return min(((low, whole[1] * share) for share in shares), key=error)


def _kl_divergence(histogram: Histogram, whole: Range, format: Format, config: QConfig) -> Range:
    """Relay's search: the symmetric window that loses the least information when cut into the format's levels."""
    peak, levels, middle = max(-whole[0], whole[1]), format.steps | 1, KL_BINS // 2
    if levels >= KL_BINS:
        return whole
    counts = histogram.binned(KL_BINS, peak).astype(np.float64)
    below, halves = np.r_[0, counts.cumsum()], range(levels // 2, middle + 1)

    def divergence(half: int) -> float:
        window = counts[middle - half : middle + half + 1].copy()
        exact = window.copy()
        exact[[0, -1]] += below[middle - half], below[-1] - below[middle + half + 1]
        window[0] = 0
        starts = np.arange(levels) * (window.size // levels)
        shares = np.add.reduceat(window, starts) / np.maximum(np.add.reduceat(window > 0, starts, dtype=int), 1)
        coarse = np.repeat(shares, np.diff(starts, append=window.size)) * (exact > 0)
        exact, coarse = _smoothed(exact), _smoothed(coarse)
        return float(exact @ np.log(exact / coarse)) if coarse.any() else np.inf

    threshold = (2 * min(halves, key=divergence) + 1) * peak / KL_BINS
    return -threshold, threshold


def _smoothed(counts: Array, floor: float = 1e-4) -> Array:
    filled = np.count_nonzero(counts)
    if not filled:
        return counts
    counts = np.where(counts > 0, np.maximum(counts - floor * (counts.size - filled) / filled, floor), floor)
    return counts / counts.sum()


_METHODS: dict[str, Callable[[Histogram, Range, Format, QConfig], Range]] = {
    "percentile": _percentile,
    "mse": _least_squares,
    "kl_divergence": _kl_divergence,
}
