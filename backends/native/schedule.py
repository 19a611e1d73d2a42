"""How the threads divide a product: bands of rows that stay in the cache, against panels of columns."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from .code import Index, Memory, Value, loop, maximum, minimum, otherwise, select, when
from .kernel import Frame, ceil_div
from .tiles import Tile

BAND_BYTES = 160 * 1024
"""A third of a small second-level cache, which a panel and the results need as well."""
CACHED_WEIGHT_BYTES = 192 * 1024


@dataclass(frozen=True)
class Schedule:
    images: int
    rows: int
    """In each image."""
    band: int
    panels: int
    by_panels: bool
    """Whether each thread takes some panels for all rows, so that it reads only its share of the weights."""
    prefetches: bool

    @classmethod
    def choose(
        cls, tile: Tile, threads: int, images: int, rows: int, row_bytes: int, panels: int, weight_bytes: int
    ) -> Self:
        tiles = ceil_div(rows, tile.rows)
        bands = min(ceil_div(rows * row_bytes, BAND_BYTES), tiles)
        is_even = panels % threads == 0 or panels >= 16 * threads
        by_panels = is_even and weight_bytes > max(images * rows * row_bytes, CACHED_WEIGHT_BYTES)
        if not by_panels:
            together = threads // math.gcd(threads, images)
            bands = min(ceil_div(bands, together) * together, tiles)
        band = ceil_div(tiles, bands) * tile.rows
        return cls(images, rows, band, panels, by_panels, weight_bytes > CACHED_WEIGHT_BYTES)

    @property
    def _bands(self) -> int:
        return ceil_div(self.rows, self.band)

    def _span(self, frame: Frame) -> tuple[Value, Value]:
        return frame.span(self.panels if self.by_panels else self.images * self._bands * self.panels)

    @contextmanager
    def tasks(self, frame: Frame) -> Iterator[tuple[Value, Value, Value, Value, Value]]:
        """A loop over this thread's work: the image, the band's first row, its end, and the range of panels."""
        bands, (first, stop) = self._bands, self._span(frame)
        own = (0, self.images * bands) if self.by_panels else (first // self.panels, (stop - 1) // self.panels + 1)
        with loop(*own) as band:
            passed = 0 if self.by_panels else band * self.panels
            first_panel, stop_panel = maximum(first - passed, 0), minimum(stop - passed, self.panels)
            first_row = band % bands * self.band
            yield band // bands, first_row, minimum(first_row + self.band, self.rows), first_panel, stop_panel

    def next_panel(self, frame: Frame, panel: Value, panel_size: int, image: Value, first_row: Value) -> Memory:
        """The weights that this thread reads after `panel`. After its last, they are the next layer's."""
        band, bands = image * self._bands + first_row // self.band, self.images * self._bands
        first, stop = self._span(frame)
        if self.by_panels:
            following, is_last = select(panel + 1 < stop, panel + 1, first), (panel + 1 >= stop) & (band + 1 >= bands)
        else:
            following, is_last = (panel + 1) % self.panels, band * self.panels + panel + 1 >= stop
        upcoming = frame["upcoming"].at(frame.thread * frame["upcoming_share"].load())
        return frame["weights"].at(following * panel_size).unless(is_last, upcoming)

    def prefetch(self, tile: Tile, next_panel: Memory, progress: Index, steps: int = 1) -> None:
        """Load the next panel bit by bit; `progress` counts the steps of all tiles so far in this band."""
        share = ceil_div(tile.step_size * next_panel.dtype.itemsize, self.band // tile.rows)
        if self.prefetches:
            next_panel.view("uint8").prefetch(progress * share, share * steps)


def widths(panel: Value, panels: int, width: int, columns: int) -> Iterator[int]:
    """The number of columns in a panel. The `for` body is written once more for a last one that is narrower."""
    if panels == 1 or not columns % width:
        yield min(width, columns)
        return
    with when(panel < panels - 1):
        yield width
    with otherwise():
        yield columns % width
