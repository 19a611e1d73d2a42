"""Exact sums from AVX2's fastest dot product, which adds each pair of byte products in 16 bits and saturates.

A pair is safe if its weights add up to at most 128 in size, or its activations to at most 256. There are two ways to
deal with the others, each of which adds a few steps to a tile.
"""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...dialects.tensors import Array
from .code import Cell, Index, Memory, Value, constant, loop, maximum, vectors_of, when
from .kernel import Frame, ceil_div
from .tiles import Accumulators, Tile


class Spills(NamedTuple):
    """Where a pair of weights is too large, the second moves to an extra step, since neither is too large alone."""

    starts: Array
    """Of the extra steps of each vector of each panel."""
    steps: Array
    """The step whose activations each one multiplies."""
    weights: Array


def take_spills(tile: Tile, packed: Array) -> Spills:
    pairs = packed.view("<i2")[:, 1:].reshape(len(packed), -1, tile.vectors, 2 * tile.lanes)
    owners, steps, weights = [], [], []
    chunk = ceil_div(2**16, pairs[0].size)  # small enough to stay in the cache
    for first in range(0, len(pairs), chunk):
        part = pairs[first : first + chunk]
        too_large = np.abs((part >> 8) + (part << 8 >> 8)) > 128
        words = too_large.view(np.uint64)
        panel, vector, step = np.nonzero((words[..., 0] | words[..., 1]).swapaxes(1, 2))
        kept = part[panel, step, vector]
        weights.append((kept & -256) * too_large[panel, step, vector])
        part[panel, step, vector] = kept ^ weights[-1]
        owners.append((first + panel) * tile.vectors + vector)
        steps.append(step)
    starts = np.searchsorted(np.concatenate(owners), np.arange(len(pairs) * tile.vectors + 1))
    return Spills(starts, np.concatenate(steps), np.concatenate(weights).view(np.int8))


def add_spills(frame: Frame, totals: Accumulators, rows: Sequence[Memory], panel: Value) -> None:
    tile, starts = totals.tile, frame["spill_starts"].at(panel * totals.tile.vectors)
    count = tile.lanes * tile.dot.depth
    for vector in range(tile.vectors):
        with loop(starts.load(vector), starts.load(vector + 1)) as spill:
            weights = frame["spill_weights"].load(spill * count, count)
            totals.add(rows, frame["spill_offsets"].load(spill), {vector: weights}, tile.dot.apply)


class Watch:
    """Lists, for each tile of a band, the steps where a pair of activations is too large, and mends their sums.

    After a ReLU hardly any are.
    """

    def __init__(self, frame: Frame, tiles: int, steps: int) -> None:
        self.starts, self.found = frame.scratch(np.int64, tiles + 1), frame.scratch(np.int64, 2 * tiles * steps)
        self.count = Cell(constant(0))
        self.starts.store(0, self.count.value)

    def scan(self, rows: Sequence[Memory], offset: Index, step: Index, steps: int) -> None:
        """Look at one run of `steps` steps, which starts at `offset` in each row."""
        for first, count in vectors_of(steps, 8):
            pairs = (row.load(offset + 4 * first, 4 * count).view(np.uint16) for row in rows)
            greatest = functools.reduce(maximum, ((pair & 255) + (pair >> 8) for pair in pairs))
            flags = (greatest > 256).cast(np.uint8)
            with when(flags.view(f"u{min(flags.lanes, 8)}").fold(operator.or_) > 0):
                for index in range(count):
                    self.found.store(2 * self.count.value, constant(offset + 4 * (first + index)))
                    self.found.store(2 * self.count.value + 1, constant(step + first + index))
                    self.count.value = self.count.value + (flags.view(np.uint16)[index] > 0).cast(np.int64)

    def end_tile(self, index: Value) -> None:
        self.starts.store(index + 1, self.count.value)

    def mend(self, totals: Accumulators, rows: Sequence[Memory], index: Value, weights: Memory) -> None:
        tile, apply = totals.tile, totals.tile.dot.apply

        def difference(total: Value, activations: Value, weights: Value) -> Value:
            for mask in (0x00FF, 0xFF00):
                total = apply(total, activations, (weights.view(np.uint16) & mask).view(weights.dtype))
            return total - apply(constant(0, total.dtype, total.lanes), activations, weights)

        with loop(self.starts.load(index), self.starts.load(index + 1)) as entry:
            vectors = totals.weights(weights.at(self.found.load(2 * entry + 1) * tile.step_size))
            totals.add(rows, self.found.load(2 * entry), vectors, difference)
