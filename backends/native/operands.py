"""The right operand of a product, packed into panels as the kernel runs, since it is no constant."""

from dataclasses import dataclass

from .code import Cell, Memory, Value, concat, constant, interleave, loop, minimum, pieces
from .kernel import ceil_div
from .schedule import widths
from .tiles import Accumulators, Tile


@dataclass(frozen=True)
class Packer:
    """A matrix of [depth, columns] with these strides. `shift` is what was added to the left operand."""

    tile: Tile
    depth: int
    columns: int
    strides: tuple[int, int]
    shift: int

    @property
    def steps(self) -> int:
        return ceil_div(self.depth, self.tile.dot.depth)

    @property
    def panels(self) -> int:
        return ceil_div(self.columns, self.tile.width)

    @property
    def panel_size(self) -> int:
        return (1 + self.steps) * self.tile.step_size

    def pack(self, source: Memory, panel: Value, packed: Memory) -> None:
        (self._pack_rows if self.strides[1] == 1 else self._pack_columns)(source, panel, packed.at(self.tile.step_size))
        if self.shift:
            self._cancel_shift(packed)

    def multiply(self, rows: list[Memory], packed: Memory) -> Accumulators:
        totals = Accumulators(self.tile, packed if self.shift else None)
        with loop(self.steps) as step:
            totals.step(rows, step * self.tile.dot.depth, packed.at((step + 1) * self.tile.step_size))
        return totals

    def _pack_rows(self, source: Memory, panel: Value, packed: Memory) -> None:
        tile, dot = self.tile, self.tile.dot
        for lanes in widths(panel, self.panels, tile.width, self.columns):
            for first, count in pieces(self.depth, dot.depth):
                rows = [
                    source.load((first + row) * self.strides[0] + panel * tile.width, lanes) for row in range(count)
                ]
                rows = [_padded(row.cast(dot.weight), tile.width) for row in rows]
                rows += [constant(0, dot.weight, tile.width)] * (dot.depth - count)
                packed.store(first * tile.width, interleave(rows))

    def _pack_columns(self, source: Memory, panel: Value, packed: Memory) -> None:
        tile, dot = self.tile, self.tile.dot
        with loop(tile.width) as lane:
            column = source.at(minimum(panel * tile.width + lane, self.columns - 1) * self.strides[1])
            for first, count in pieces(self.depth, 4 * dot.depth):
                part = column.load(first * self.strides[0], count, self.strides[0]).splat(count).cast(dot.weight)
                units = _padded(part, ceil_div(count, dot.depth) * dot.depth).view(dot.accumulator)
                packed.at(first * tile.width).view(dot.accumulator).store(lane, units, tile.width)

    def _cancel_shift(self, packed: Memory) -> None:
        tile, dot = self.tile, self.tile.dot
        count = tile.lanes * dot.depth
        with loop(tile.vectors) as vector:
            total = Cell(constant(0, dot.accumulator, tile.lanes))
            with loop(self.steps) as step:
                weights = packed.load((step + 1) * tile.step_size + vector * count, count)
                total.value = dot.apply(total.value, constant(self.shift, dot.activation, count), weights)
            packed.view(dot.accumulator).store(vector * tile.lanes, -total.value)


def _padded(value: Value, lanes: int) -> Value:
    return concat([value, constant(0, value.dtype, lanes - value.lanes)]) if lanes > value.lanes else value
