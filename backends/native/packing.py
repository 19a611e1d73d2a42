"""Constant weights, laid out in the order that a tile reads them."""

import zlib
from weakref import WeakValueDictionary

import numpy as np

from ...dialects.tensors import Array
from .kernel import ceil_div
from .slabs import in_huge_pages
from .tiles import Tile

_IN_USE: WeakValueDictionary[object, Array] = WeakValueDictionary()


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
    packed = np.empty((groups * panels, 1 + runs * steps, tile.width), dot.accumulator)
    packed[:, 1:] = lanes.reshape(groups * panels, tile.width, runs * steps).swapaxes(1, 2)
    packed[:, 0] = (
        0 if bias is None else np.pad(bias.reshape(groups, -1), [(0, 0), (0, more[0])]).reshape(-1, tile.width)
    )
    return _shared(packed[..., None].view(dot.weight))


def _shared(packed: Array) -> Array:
    """An equal array that is in use already, so that a model compiled for many shapes holds its weights once."""
    data = packed.reshape(-1).view(np.uint32)
    key = packed.shape, packed.dtype, zlib.crc32(data[:: len(data) // 1024 + 1].tobytes())
    known = _IN_USE.get(key)
    if known is None or not np.array_equal(known.reshape(-1).view(np.uint32), data):
        known = _IN_USE[key] = in_huge_pages(packed)
    return known
