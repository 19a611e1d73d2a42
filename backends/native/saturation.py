"""Exact sums from AVX2's fastest dot product, which adds each pair of byte products in 16 bits and saturates.

A kernel looks at each band of activations as it runs. If few pairs add up to more than 256, as after a ReLU, `Watch`
mends the sums of just those. Otherwise `Centring` takes each channel's least value off, and moves the few weights
that could still saturate to extra steps.
"""

import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from .code import (
    Cell,
    Index,
    Memory,
    Value,
    concat,
    constant,
    intrinsic,
    loop,
    maximum,
    minimum,
    select,
    vectors_of,
    when,
)
from .isa import INT16, INT32, UINT8, byte_pairs
from .kernel import Frame
from .staging import copy
from .tiles import Accumulators, Tile

FIRST, SECOND = 0x00FF, -0x100
"""Masks for the weights of a pair."""
LARGEST_PAIR = 2**15 - 2
"""A sum of this size has certainly not saturated."""
CENTRING_ROWS = 3
"""Preparing a panel costs as much as multiplying this many rows by it."""
MENDING_STEPS = 4


def _any(bits: Value) -> Value:
    words = concat([bits] * (32 // (bits.lanes * bits.dtype.itemsize))).view(np.int64)
    return intrinsic("llvm.x86.avx.ptestz.256", INT32, 1, words, words).equals(0)


def _masked(weights: Value, mask: Value | int) -> Value:
    return (weights.view(INT16) & mask).view(weights.dtype)


class Watch:
    """Lists, for each tile of a band, the steps where a pair of activations is too large."""

    def __init__(self, frame: Frame, tile: Tile, band: int, steps: int) -> None:
        tiles = band // tile.rows
        self.limit = int(tiles * steps * (CENTRING_ROWS / band + 0.01) / MENDING_STEPS)
        self.starts, self.found = frame.scratch(np.int64, tiles + 1), frame.scratch(np.int64, 2 * (self.limit + steps))
        self.count = Cell(constant(0))
        self.starts.store(0, self.count.value)

    @property
    def is_crowded(self) -> Value:
        """Whether centring is cheaper. No more tiles may be scanned then."""
        return self.count.value > self.limit

    def scan(self, rows: Sequence[Memory], offset: Index, step: Index, steps: int) -> None:
        """Look at one run of `steps` steps, which starts at `offset` in each row."""
        for first, count in vectors_of(steps, 8):
            pairs = (row.load(offset + 4 * first, 4 * count).view(np.uint16) for row in rows)
            greatest = functools.reduce(maximum, ((pair & 255) + (pair >> 8) for pair in pairs))
            excess = greatest.call("llvm.usub.sat", 256).view(np.uint32)
            with when(_any(excess)):
                for index in range(count):
                    self.found.store(2 * self.count.value, constant(offset + 4 * (first + index)))
                    self.found.store(2 * self.count.value + 1, constant(step + first + index))
                    self.count.value = self.count.value + (excess[index] > 0).cast(np.int64)

    def end_tile(self, index: Value) -> None:
        self.starts.store(index + 1, self.count.value)

    def mend(self, totals: Accumulators, rows: Sequence[Memory], index: Value, weights: Memory) -> None:
        tile, apply = totals.tile, totals.tile.dot.apply

        def difference(total: Value, activations: Value, weights: Value) -> Value:
            for mask in (FIRST, SECOND):  # no single product is too large
                total = apply(total, activations, _masked(weights, mask))
            return total - apply(constant(0, total.dtype, total.lanes), activations, weights)

        with loop(self.starts.load(index), self.starts.load(index + 1)) as entry:
            vectors = totals.weights(weights.at(self.found.load(2 * entry + 1) * tile.step_size))
            totals.add(rows, self.found.load(2 * entry), vectors, difference)


class Centring:
    """For a band of at most `pixels` pixels of `channels`, which windows read in runs of `run` activations."""

    def __init__(self, frame: Frame, tile: Tile, pixels: int, channels: int, run: int, steps: int) -> None:
        self.tile, self.channels, self.run, self.steps = tile, channels, run, steps
        self.activations = frame.scratch(UINT8, pixels * channels)
        self.half_least, self.ranges = frame.scratch(UINT8, run + channels), frame.scratch(UINT8, run + channels)
        self.panel = frame.scratch(tile.dot.weight, (1 + steps) * tile.step_size)
        self.moved = frame.scratch(tile.dot.weight, steps * tile.step_size)
        self.offsets = frame.scratch(np.int64, steps * tile.vectors)
        self.counts = [Cell(constant(0)) for _ in range(tile.vectors)]

    def centre(self, source: Memory, pixels: Value) -> None:
        for channel, lanes in vectors_of(self.channels, 64):
            least, greatest = Cell(constant(255, UINT8, lanes)), Cell(constant(0, UINT8, lanes))
            with loop(pixels) as pixel:
                values = source.load(pixel * self.channels + channel, lanes)
                least.value, greatest.value = minimum(least.value, values), maximum(greatest.value, values)
            # An even number is taken off, since the dot product is exact on its half.
            taken = least.value & 0xFE
            self.half_least.store(channel, taken >> 1)
            self.ranges.store(channel, greatest.value - taken)
            with loop(pixels) as pixel:
                index = pixel * self.channels + channel
                self.activations.store(index, source.load(index, lanes) - taken)
        with loop(1, self.run // self.channels) as tap:
            for row in (self.half_least, self.ranges):
                copy(row, row.at(tap * self.channels), self.channels)

    def prepare(self, panel: Memory, runs: AbstractContextManager[tuple[Index, Index]], run_steps: int) -> None:
        """Copy a panel, with what was taken off added to its bias. `runs` is a loop over its runs and their offsets."""
        tile, dot = self.tile, self.tile.dot
        count = tile.lanes * dot.depth
        taken = [Cell(constant(0, INT32, tile.lanes)) for _ in self.counts]
        for moved in self.counts:
            moved.value = constant(0)
        with runs as (run, offset), loop(run_steps) as index:
            half_least, ranges = (
                row.view(INT32).load(index).splat(tile.lanes).view(UINT8) for row in (self.half_least, self.ranges)
            )
            place = (1 + run * run_steps + index) * tile.step_size
            vectors = [panel.load(place + vector * count, count) for vector in range(tile.vectors)]
            for vector, (total, weights) in enumerate(zip(taken, vectors, strict=True)):
                total.value = dot.apply(total.value, half_least, weights)
                self.panel.store(place + vector * count, weights)
            sizes = [abs(byte_pairs(ranges, weights)).view(np.uint16) for weights in vectors]
            with when(_any(functools.reduce(maximum, sizes).call("llvm.usub.sat", LARGEST_PAIR))):
                for vector, (moved, weights, size) in enumerate(zip(self.counts, vectors, sizes, strict=True)):
                    seconds = _masked(weights, select(size > LARGEST_PAIR, constant(SECOND, INT16), 0))
                    self.panel.store(place + vector * count, weights ^ seconds)
                    entry = moved.value + vector * self.steps
                    self.moved.store(entry * count, seconds)
                    self.offsets.store(entry, offset + index * dot.depth)
                    moved.value = moved.value + _any(seconds).cast(np.int64)
        bias = panel.view(INT32).load(0, tile.width)
        self.panel.view(INT32).store(0, bias + concat([total.value for total in taken]) * 2)

    def add_moved(self, totals: Accumulators, rows: Sequence[Memory]) -> None:
        count = self.tile.lanes * self.tile.dot.depth
        for vector, moved in enumerate(self.counts):
            with loop(vector * self.steps, moved.value + vector * self.steps) as entry:
                weights = {vector: self.moved.load(entry * count, count)}
                totals.add(rows, self.offsets.load(entry), weights, self.tile.dot.apply)
