"""Blocks of steps whose products are summed in 16 bits, which takes a quarter fewer instructions.

Each 16-bit lane gets the dot product of up to 8 activations and 8 weights. By the Cauchy-Schwarz inequality it fits,
and so does any part of it, if the product of their two lengths does. A block's size is the greatest squared length
among a tile's activations, and its limit is the greatest size that a panel's weights allow.
"""

import functools
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from ....dialects.tensors import Array
from ..code import Index, Memory, Value, hidden, maximum, minimum, vectors_of
from ..isa import FLOAT32, INT16, INT32, UINT16, byte_pairs, word_sums
from ..kernel import ceil_div
from ..tiles import Accumulators, Tile
from ..windows import Window

BLOCK_STEPS = 4
"""With more, too many blocks of real layers would be past their limits."""
LARGEST_SUM = 2**15 - 1
LARGEST_LIMIT = 2**16 - 2
"""Sizes saturate just above it."""
WEIGHTS_AT_ONCE = 2**19


def block_number(window: Window, run: Index, step: Index) -> Index:
    """Of the block that starts at this step of a run. What whole blocks leave over goes in blocks of 2 and 1."""
    in_run = (step + (BLOCK_STEPS - 1)) >> BLOCK_STEPS.bit_length() - 1
    return run * (block_count(window) // window.runs) + in_run


def block_count(window: Window) -> int:
    return window.runs * (window.run_steps // BLOCK_STEPS + (window.run_steps % BLOCK_STEPS).bit_count())


def block_limits(packed: Array, run_steps: int) -> Array:
    """[panels, runs * blocks], for weights as `pack` gives them."""
    together = ceil_div(WEIGHTS_AT_ONCE, packed[0].size)
    parts = (_longest(packed[first : first + together, 1:], run_steps) for first in range(0, len(packed), together))
    return np.minimum(LARGEST_SUM**2 // np.concatenate(list(parts)), LARGEST_LIMIT).astype(UINT16)


def _longest(panels: Array, run_steps: int) -> Array:
    """The greatest squared length in each block, or up to 2 more."""
    squares = panels.reshape(len(panels), -1, run_steps, panels[0, 0].size).astype(np.int16).view(UINT16)
    squares *= squares
    whole = run_steps - run_steps % BLOCK_STEPS
    first, *others = (squares[:, :, step:whole:BLOCK_STEPS] for step in range(BLOCK_STEPS))
    # With one less for the first square, four of them fit 16 bits.
    blocks = [sum(others, first - (first > 0))]
    blocks += [rest.sum(2, UINT16, keepdims=True) for rest in np.split(squares[:, :, whole:], [2], 2) if rest.size]
    both = np.concatenate(blocks, 2).view(np.uint32)
    return ((both & 0xFFFF) + (both >> 16)).max(3).reshape(len(panels), -1) + 2


def block_sizes(rows: Sequence[Memory], steps: int, centres: Memory | None) -> Iterator[tuple[Index, Value]]:
    """The first step and the size of each block in one run, about `centres` or else about zero."""

    def size(row: Memory, first: Index, count: int) -> Value:
        values = row.load(4 * first, 4 * count)
        if centres:
            centre = centres.load(4 * first, 4 * count)
            values = maximum(values, centre) - minimum(values, centre)
        low, high = values.view(UINT16) & 255, values.view(UINT16) >> 8
        total = (low * low).call("llvm.uadd.sat", high * high)
        for bit in range(1, min(count, BLOCK_STEPS).bit_length()):
            total = total.call("llvm.uadd.sat", total.shuffle(lane ^ 1 << bit for lane in range(total.lanes)))
        return total

    for first, count in vectors_of(steps, 2 * BLOCK_STEPS):
        sizes = functools.reduce(maximum, (size(row, first, count) for row in rows))
        sizes = maximum(sizes, sizes.shuffle(lane ^ 1 for lane in range(sizes.lanes)))
        for step in range(0, count, BLOCK_STEPS):
            yield first + step, sizes[2 * step]


def pinned(totals: Memory, counter: Index) -> Memory:
    """The same memory. It seems to move with a loop's counter, so that LLVM does not keep it in registers."""
    return totals.at((hidden(1) - 1) * counter)


def add_block(
    tile: Tile, totals: Memory, rows: Sequence[Memory], weights: Memory, steps: int, initial: Memory | None = None
) -> None:
    """The 16-bit sums start from `initial`. They may wrap on the way, so long as they end in range.

    They take all the registers, so the `totals` are in memory, `pinned`.
    """

    def add_pairs(total: Value, activations: Value, weights: Value) -> Value:
        # Without the fence, LLVM adds in a tree, for which there are no registers.
        return (total.view(INT16) + byte_pairs(activations, weights)).view(FLOAT32).fenced().view(INT32)

    sums = Accumulators(tile, initial)
    for step in range(steps):
        sums.add(rows, step * tile.dot.depth, tile.weights(weights.at(step * tile.step_size)), add_pairs)
    for index, words in enumerate(chain(*sums.cells)):
        place = totals.at(index * tile.lanes)
        place.store(0, place.load(0, tile.lanes) + word_sums(words.value.view(INT16)))
