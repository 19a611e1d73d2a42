"""The tile of accumulators that every matrix product keeps in registers, and the choice of its shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from ...dialects.tensors import DType
from .code import Cell, Index, Memory, Value, concat, constant
from .isa import FLOAT32, INT32, Dot, Isa, plain_dot
from .kernel import ceil_div

MOST_ROWS = 8
"""Each row takes a general register for its address."""


def fits(source: DType, target: DType) -> bool:
    """Whether `shift` moves every value of `source` into `target`."""
    return source.itemsize <= target.itemsize


def shift(source: DType, target: DType) -> int:
    """What is added to activations to store them as `target`: half the range, if only the signedness differs."""
    if source.kind == "f" or source.itemsize != target.itemsize or source.itemsize > 2:
        return 0
    return int(np.iinfo(target).min) - int(np.iinfo(source).min)


def convert(activations: Value, target: DType) -> Value:
    if shift(activations.dtype, target):
        return activations.view(target) ^ (int(np.iinfo(target).min) or 1 << 8 * target.itemsize - 1)
    return activations.cast(target)


def choose_dot(isa: Isa, activation: DType, weights: tuple[int, int], accumulator: DType, exact: bool) -> Dot:
    """The fastest dot product for weights in this range. Unless it must be `exact`, it may be one that saturates."""
    if accumulator == FLOAT32:
        return plain_dot(FLOAT32)
    for dot in (isa.bytes, isa.words):
        if dot is None or accumulator != INT32 or (exact and dot.saturates) or not fits(activation, dot.activation):
            continue
        if np.iinfo(dot.weight).min <= weights[0] and weights[1] <= np.iinfo(dot.weight).max:
            return dot
    return plain_dot(accumulator)


@dataclass(frozen=True)
class Tile:
    """`rows` by `vectors` accumulators. A panel of weights is [steps, width, depth], after a bias of [width]."""

    dot: Dot
    lanes: int
    rows: int
    vectors: int

    @classmethod
    def choose(cls, isa: Isa, dot: Dot, rows: int, columns: int, tile_rows: int | None = None) -> Self:
        """The shape that takes the fewest cycles a step for the whole matrix, counting the padding."""
        shapes = [
            cls(dot, isa.lanes(dot.accumulator), height, vectors)
            for height in ([tile_rows] if tile_rows else range(1, min(rows, MOST_ROWS) + 1))
            for vectors in range(1, 5)
            if (height + 1) * vectors + 1 + dot.spare_registers <= isa.registers
        ]
        return min(shapes, key=lambda tile: tile.cycles(rows, columns))

    def cycles(self, rows: int, columns: int) -> float:
        # Weights come from the second-level cache, and activations from the first.
        weight_loads = self.vectors * self.lanes * self.dot.accumulator.itemsize / 24
        loads = (self.rows + self.vectors) / 2
        step = max(self.rows * self.vectors * self.dot.cycles, self.dot.latency, weight_loads, loads)
        # Loads and loop control never hide entirely; narrow stores cost more in the epilogue.
        overhead = 0.1 * (loads + weight_loads) + 0.2 + 0.3 * (self.vectors % 2)
        return (step + overhead) * ceil_div(rows, self.rows) * ceil_div(columns, self.width)

    @property
    def width(self) -> int:
        return self.lanes * self.vectors

    @property
    def step_size(self) -> int:
        """The weights in one step, which are as large as the bias."""
        return self.width * self.dot.depth

    def activations(self, row: Memory, offset: Index) -> Value:
        """Those of one step, in every lane."""
        return row.at(offset).view(self.dot.accumulator).load().splat(self.lanes).view(self.dot.activation)

    def weights(self, step: Memory) -> dict[int, Value]:
        count = self.lanes * self.dot.depth
        return {vector: step.load(vector * count, count) for vector in range(self.vectors)}


class Accumulators:
    def __init__(self, tile: Tile, bias: Memory | None = None) -> None:
        self.tile, dtype, lanes = tile, tile.dot.accumulator, tile.lanes
        initial = [
            bias.view(dtype).load(vector * lanes, lanes) if bias else constant(0, dtype, lanes)
            for vector in range(tile.vectors)
        ]
        self.cells = [[Cell(value) for value in initial] for _ in range(tile.rows)]

    def step(self, rows: Sequence[Memory], offset: Index, weights: Memory) -> None:
        """Multiply the `depth` activations at `offset` in each row by one step of a panel."""
        self.add(rows, offset, self.tile.weights(weights), self.tile.dot.apply)

    def add(
        self, rows: Sequence[Memory], offset: Index, weights: dict[int, Value], apply: Callable[..., Value]
    ) -> None:
        for row, cells in zip(rows, self.cells, strict=True):
            activations = self.tile.activations(row, offset)
            for vector, own in weights.items():
                cells[vector].value = apply(cells[vector].value, activations, own)

    def save(self, memory: Memory) -> None:
        for index, cell in enumerate(chain(*self.cells)):
            memory.store(index * cell.lanes, cell.value)

    def restore(self, memory: Memory) -> None:
        for index, cell in enumerate(chain(*self.cells)):
            cell.value = memory.load(index * cell.lanes, cell.lanes)

    def row(self, index: int) -> Value:
        return concat([cell.value for cell in self.cells[index]])
