"""Constant weights, laid out in the order that a tile reads them."""

from typing import NamedTuple

import numpy as np

from ...dialects.tensors import Array
from .kernel import ceil_div
from .tiles import Tile
from .views import aligned_empty


def pack(tile: Tile, weights: Array, bias: Array | None) -> Array:
    """[groups, columns, runs, length] as [groups * panels, 1 + steps, width, depth]: the bias, then each step.

    Columns are padded to whole panels, and each run to whole steps, with zeros.
    """
    dot, (groups, columns, runs, length) = tile.dot, weights.shape
    panels, steps = ceil_div(columns, tile.width), ceil_div(length, dot.depth)
    more = panels * tile.width - columns, steps * dot.depth - length
    if any(more):
        weights = np.pad(weights, [(0, 0), (0, more[0]), (0, 0), (0, more[1])])
    # Moving whole lanes is several times faster than moving their bytes.
    lanes = np.ascontiguousarray(weights, dot.weight).view(dot.accumulator)
    packed = aligned_empty((groups * panels, 1 + runs * steps, tile.width), dot.accumulator)
    packed[:, 1:] = lanes.reshape(groups * panels, tile.width, runs * steps).swapaxes(1, 2)
    packed[:, 0] = (
        0 if bias is None else np.pad(bias.reshape(groups, -1), [(0, 0), (0, more[0])]).reshape(-1, tile.width)
    )
    return packed[..., None].view(dot.weight)


class Spills(NamedTuple):
    """Extra steps for the weights that would saturate a dot product: panel p has those from `starts[p]` on."""

    starts: Array
    steps: Array
    """The step whose activations each one multiplies."""
    weights: Array


def take_spills(packed: Array) -> Spills:
    """Move the second weight of every pair that is too large out of `packed`. Neither is too large alone."""
    pairs = packed.view("<i2")[:, 1:]
    spilled_panels, spilled_steps, weights = [], [], []
    chunk = ceil_div(2**18, pairs[0].size)  # small enough to stay in the cache
    for first in range(0, len(pairs), chunk):
        part = pairs[first : first + chunk]
        # With a = 255, two weights of one sign give 255 * |sum|, which passes 2^15 from 129 on.
        too_large = np.abs((part >> 8) + (part << 8 >> 8)) > 128
        panels, steps = np.nonzero(too_large.reshape(*part.shape[:2], -1).any(-1))
        moved = (part[panels, steps] & -256) * too_large[panels, steps]
        part[panels, steps] ^= moved
        spilled_panels.append(panels + first)
        spilled_steps.append(steps)
        weights.append(moved)
    starts = np.searchsorted(np.concatenate(spilled_panels), np.arange(len(pairs) + 1))
    return Spills(starts, np.concatenate(spilled_steps), np.concatenate(weights).view(np.int8))
