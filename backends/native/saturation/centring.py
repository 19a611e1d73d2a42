"""Large activations, made safe for a dot product that saturates.

Each channel's least value is taken off a copy, and the few weights that could still saturate a pair move to extra
steps. Products are summed about each channel's centre; the rest is the same for all rows, and joins the bias.
"""

import functools
from collections.abc import Sequence

import numpy as np

from ..code import (
    Cell,
    Index,
    Memory,
    Value,
    concat,
    constant,
    hidden,
    intrinsic,
    loop,
    maximum,
    minimum,
    select,
    vectors_of,
    when,
)
from ..isa import INT16, INT32, SECOND_OF_PAIR, UINT8, UINT16, byte_pairs, masked, word_sums
from ..kernel import Frame
from ..staging import copy
from ..tiles import Accumulators, Tile
from ..windows import Window
from .blocks import BLOCK_STEPS, block_count, block_number

LARGEST_PAIR = 2**15 - 2
"""A sum of this size has certainly not saturated."""
MEAN_SAMPLES = 64


def _any(bits: Value) -> Value:
    return intrinsic("llvm.x86.avx.ptestz.256", INT32, 1, bits.view(np.int64), bits.view(np.int64)).equals(0)


class Centring:
    """For a band of at most `pixels` pixels of `channels`.

    A centre is the channel's mean if the sums go `by_blocks`, and else its least value.
    """

    def __init__(self, frame: Frame, tile: Tile, window: Window, pixels: int, channels: int, by_blocks: bool) -> None:
        self.tile, self.window, self.channels, self.by_blocks = tile, window, channels, by_blocks
        self.activations = frame.scratch(UINT8, pixels * channels)
        # `centres` are those of the copy, and `half_centres` those of the source.
        self.ranges, self.centres, self.half_centres = (frame.scratch(UINT8, window.run_length) for _ in range(3))
        self.panel = frame.scratch(tile.dot.weight, (1 + window.steps) * tile.step_size)
        self.half_biases = [Cell(constant(0, INT32, tile.lanes)) for _ in range(tile.vectors)]
        self._initial = frame.scratch(INT16, block_count(window) * 2 * tile.width)
        self.moved = frame.scratch(tile.dot.weight, window.steps * tile.step_size)
        self.offsets = frame.scratch(np.int64, window.steps * tile.vectors)
        self.counts = [Cell(constant(0)) for _ in range(tile.vectors)]

    def centre(self, source: Memory, pixels: Value) -> None:
        for channel, lanes in vectors_of(self.channels, 64):
            least, greatest = Cell(constant(255, UINT8, lanes)), Cell(constant(0, UINT8, lanes))
            with loop(pixels) as pixel:
                values = source.load(pixel * self.channels + channel, lanes)
                least.value, greatest.value = minimum(least.value, values), maximum(greatest.value, values)
            # Even numbers, since the dot product is exact on their halves.
            taken = least.value & 0xFE
            centre = self._mean(source.at(channel), pixels, lanes) & 0xFE if self.by_blocks else taken
            self.ranges.store(channel, greatest.value - taken)
            self.centres.store(channel, centre - taken)
            self.half_centres.store(channel, centre >> 1)
            with loop(pixels) as pixel:
                index = pixel * self.channels + channel
                self.activations.store(index, source.load(index, lanes) - taken)
        with loop(1, self.window.run_length // self.channels) as tap:
            for row in (self.ranges, self.centres, self.half_centres):
                copy(row, row.at(tap * self.channels), self.channels)

    def _mean(self, source: Memory, pixels: Value, lanes: int) -> Value:
        total = Cell(constant(0, UINT16, lanes))
        with loop(MEAN_SAMPLES) as sample:
            total.value = total.value + source.load(sample * pixels // MEAN_SAMPLES * self.channels, lanes).cast(UINT16)
        return (total.value // MEAN_SAMPLES).cast(UINT8)

    def prepare(self, panel: Memory) -> None:
        """Copy a panel, with the centres' part added to its bias."""
        tile, window = self.tile, self.window
        for cell in (*self.counts, *self.half_biases):
            cell.value = constant(0, cell.dtype, cell.lanes)
        with window.each_run() as (run, offset):
            for first, count in vectors_of(window.run_steps, BLOCK_STEPS):
                initial, sizes = Cell(constant(0, INT16, 2 * tile.width)), list[Value]()
                for step in (first + index for index in range(count)):
                    vectors = self._weights(panel, run, step)
                    self._store(run, step, vectors)
                    for half, weights in zip(self.half_biases, vectors, strict=True):
                        half.value = tile.dot.apply(half.value, self._across(self.half_centres, step), weights)
                    initial.value = initial.value - self._centre_pairs(step, vectors)
                    sizes += (self._pair_sizes(step, weights) for weights in vectors)
                is_risky = _any(functools.reduce(maximum, sizes).call("llvm.usub.sat", LARGEST_PAIR))
                with when(is_risky):
                    initial.value = constant(0, INT16, initial.lanes)
                    with loop(first, first + hidden(count)) as step:
                        kept = self._move(panel, run, offset, step)
                        initial.value = initial.value - self._centre_pairs(step, kept)
                if self.by_blocks:
                    self.initial(block_number(window, run, first)).store(0, initial.value)
        bias = panel.view(INT32).load(0, tile.width)
        self.panel.view(INT32).store(0, bias + concat([half.value for half in self.half_biases]) * 2)

    def initial(self, block: Index) -> Memory:
        """What cancels the centres' part of a block's 16-bit sums."""
        return self._initial.at(block * 2 * self.tile.width)

    def _move(self, panel: Memory, run: Index, offset: Index, step: Value) -> list[Value]:
        """Take the second weight out of each pair that could saturate, and return the weights that stay."""
        vectors, kept = self._weights(panel, run, step), list[Value]()
        for vector, (count, half, weights) in enumerate(zip(self.counts, self.half_biases, vectors, strict=True)):
            is_risky = self._pair_sizes(step, weights) > LARGEST_PAIR
            seconds = masked(weights, select(is_risky, constant(SECOND_OF_PAIR, INT16), 0))
            kept.append(weights ^ seconds)
            # Extra steps take the copy as it is, not about its centres.
            half.value = half.value - (word_sums(self._centre_pairs(step, [seconds])) >> 1)
            entry = count.value + vector * self.window.steps
            self.moved.store(entry * seconds.lanes, seconds)
            self.offsets.store(entry, offset + step * self.window.depth)
            count.value = count.value + _any(seconds).cast(np.int64)
        self._store(run, step, kept)
        return kept

    def _place(self, run: Index, step: Index) -> Index:
        return (1 + run * self.window.run_steps + step) * self.tile.step_size

    def _weights(self, panel: Memory, run: Index, step: Index) -> list[Value]:
        return list(self.tile.weights(panel.at(self._place(run, step))).values())

    def _store(self, run: Index, step: Index, vectors: list[Value]) -> None:
        self.panel.store(self._place(run, step), concat(vectors))

    def _across(self, row: Memory, step: Index) -> Value:
        return self.tile.activations(row, step * self.window.depth)

    def _pair_sizes(self, step: Index, weights: Value) -> Value:
        return abs(byte_pairs(self._across(self.ranges, step), weights)).view(UINT16)

    def _centre_pairs(self, step: Index, vectors: list[Value]) -> Value:
        return concat([byte_pairs(self._across(self.centres, step), weights) for weights in vectors])

    def add_step(self, totals: Accumulators, rows: Sequence[Memory], step: Index, weights: Memory) -> None:
        """One step of the run at which `rows` start, in 32 bits."""
        vectors = self.tile.weights(weights)
        totals.add(rows, step * self.window.depth, vectors, self.tile.dot.apply)
        if self.by_blocks:
            for vector, own in vectors.items():
                for cells in totals.cells:
                    cells[vector].value = cells[vector].value - word_sums(self._centre_pairs(step, [own]))

    def add_moved(self, totals: Accumulators, rows: Sequence[Memory]) -> None:
        size = self.tile.lanes * self.window.depth
        for vector, count in enumerate(self.counts):
            first = vector * self.window.steps
            with loop(first, first + count.value) as entry:
                weights = {vector: self.moved.load(entry * size, size)}
                totals.add(rows, self.offsets.load(entry), weights, self.tile.dot.apply)
