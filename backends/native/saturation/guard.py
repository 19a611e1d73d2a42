"""The way that a kernel takes through one band of activations."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from ..code import Cell, Index, Memory, Value, constant, loop, otherwise, vectors_of, when
from ..isa import INT32, INT64, UINT16, single_products
from ..kernel import Frame
from ..tiles import Accumulators, Tile
from ..windows import Window
from .blocks import BLOCK_STEPS, add_block, block_count, block_number, block_sizes, pinned
from .centring import Centring

TOLERATED_SHARE, TOLERATED_ROWS = 0.05, 2.5
"""Centring pays if more blocks are too large than this share, plus those of this many rows."""

type Tiles = Callable[[Memory], AbstractContextManager[tuple[Value, list[Value], list[Memory]]]]
"""A loop over a band's tiles in the given activations: each one's number, its pixels, and where their windows start."""


def goes_by_blocks(rows: int, columns: int, steps: int) -> bool:
    """Blocks save too little in a narrow or shallow product. It is always centred, unless it has too few rows."""
    return (columns >= 48 and steps >= 24) or rows < 8


class Guard:
    """For a band of `band` outputs, which read at most `pixels` pixels of `channels`.

    To go by blocks, the kernel needs the arguments `limits` and `usual_limit`.
    """

    def __init__(self, frame: Frame, tile: Tile, window: Window, band: int, pixels: int, channels: int) -> None:
        self.frame, self.tile, self.window, self.by_blocks = frame, tile, window, "limits" in frame.arguments
        self.blocks = block_count(window)
        self.tolerated = math.ceil(band // tile.rows * self.blocks * (TOLERATED_SHARE + TOLERATED_ROWS / band))
        self.sizes = frame.scratch(UINT16, band // tile.rows * self.blocks)
        self.totals = frame.scratch(INT32, tile.rows * tile.width)
        self.centring = Centring(frame, tile, window, pixels, channels, self.by_blocks)
        self.too_large = Cell(constant(0 if self.by_blocks else self.tolerated + 1))

    @property
    def _is_centred(self) -> Value:
        return self.too_large.value > self.tolerated

    def look(self, band: Memory, pixels: Value, tiles: Tiles) -> Memory:
        """Returns the activations to multiply."""
        if self.by_blocks:
            with tiles(band) as (index, _, rows), when(~self._is_centred):
                self._measure(index, rows, None)
        with when(self._is_centred):
            self.centring.centre(band, pixels)
            if self.by_blocks:
                with tiles(self.centring.activations) as (index, _, rows):
                    self._measure(index, rows, self.centring.centres)
        return self.centring.activations.unless(~self._is_centred, band)

    def _measure(self, index: Value, rows: Sequence[Memory], centres: Memory | None) -> None:
        usual_limit = self.frame["usual_limit"].load()
        with self.window.each_run() as (run, offset):
            for step, size in block_sizes([row.at(offset) for row in rows], self.window.run_steps, centres):
                self.sizes.store(index * self.blocks + block_number(self.window, run, step), size)
                if not centres:
                    self.too_large.value = self.too_large.value + (size > usual_limit).cast(INT64)

    def prepare(self, stored: Memory) -> Memory:
        """Returns the panel to multiply by."""
        with when(self._is_centred):
            self.centring.prepare(stored)
        return self.centring.panel.unless(~self._is_centred, stored)

    def multiply(
        self,
        totals: Accumulators,
        rows: Sequence[Memory],
        weights: Memory,
        index: Value,
        panel: Value,
        prefetch: Callable[[Index, int], None],
    ) -> None:
        """Tile `index` by a panel. `prefetch` is told the first step and the number of steps that are under way."""
        tile, window, centring = self.tile, self.window, self.centring

        def by_steps(run: Index, offset: Index, first: Index, count: int, is_centred: bool) -> None:
            own_rows = [row.at(offset) for row in rows]
            with loop(first, first + count) as step:
                own = weights.at((run * window.run_steps + step) * tile.step_size)
                if is_centred:
                    centring.add_step(totals, own_rows, step, own)
                else:
                    totals.add(own_rows, step * window.depth, tile.weights(own), single_products)
                if not self.by_blocks:
                    prefetch(run * window.run_steps + step, 1)

        def by_blocks(is_centred: bool) -> None:
            with window.each_run() as (run, offset):
                for first, count in vectors_of(window.run_steps, BLOCK_STEPS):
                    number, step = block_number(window, run, first), run * window.run_steps + first
                    kept = pinned(self.totals, number)
                    limit = self.frame["limits"].load(panel * self.blocks + number)
                    prefetch(step, count)
                    with when(self.sizes.load(index * self.blocks + number) <= limit, likely=True):
                        initial = centring.initial(number) if is_centred else None
                        own_rows = [row.at(offset + first * window.depth) for row in rows]
                        add_block(tile, kept, own_rows, weights.at(step * tile.step_size), count, initial)
                    with otherwise():
                        totals.restore(kept)
                        by_steps(run, offset, first, count, is_centred)
                        totals.save(kept)

        if self.by_blocks:
            totals.save(self.totals)
            with when(self._is_centred):
                by_blocks(True)
            with otherwise():
                by_blocks(False)
            totals.restore(self.totals)
        else:
            with window.each_run() as (run, offset):
                by_steps(run, offset, 0, window.run_steps, True)
        with when(self._is_centred):
            centring.add_moved(totals, rows)
