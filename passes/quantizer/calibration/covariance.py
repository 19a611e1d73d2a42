"""The mean and covariance of the vectors that a layer's weights multiply."""

import mmap
from dataclasses import dataclass, field

import numpy as np

from ....dialects import nn
from ....dialects.tensors import Array

STRIP = 384
"""The lower triangle is kept as strips of so many rows, which halves both memory and work."""
CHUNK = 256
"""Vectors wait until there are so many, as a product of fewer is bound by memory."""
LONGEST = 3072
"""Longer vectors are cut into parts that count as unrelated. Few samples would not show how they relate anyway."""
MOST_ENTRIES = 2**26
"""Of all of one layer's matrices."""


def part_length(length: int) -> int:
    return next(part for part in range(min(length, LONGEST), 0, -1) if length % part == 0) if length else 0


@dataclass
class Covariance:
    """Arrays have the parts of each of the layer's groups on their first axis."""

    count: int = 0
    mean: Array = field(default_factory=lambda: np.zeros((), np.float32))
    strips: list[Array] = field(default_factory=list)
    waiting: list[Array] = field(default_factory=list)

    def add(self, vectors: Array) -> None:
        """`vectors` is [groups, count, length]. They count once they are flushed."""
        self.waiting.append(vectors)

    @property
    def is_due(self) -> bool:
        return sum(part.shape[1] for part in self.waiting) >= CHUNK

    def flush(self) -> None:
        if self.waiting:
            groups, _, length = self.waiting[0].shape
            rows = np.empty((groups, sum(part.shape[1] for part in self.waiting) + 1, length), np.float32)
            vectors, self.waiting = np.concatenate(self.waiting, 1, out=rows[:, 1:]), []
            mean = np.full((1, vectors.shape[1]), 1 / vectors.shape[1], np.float32) @ vectors
            vectors -= mean
            rows[:, :1] = self._move_mean(vectors.shape[1], mean)
            self._add_products(rows)

    def merge(self, other: Covariance) -> None:
        self._add_products(self._move_mean(other.count, other.mean))
        self.strips = [mine + theirs for mine, theirs in zip(self.strips, other.strips, strict=True)]

    def _move_mean(self, count: int, mean: Array) -> Array:
        """Count in more vectors. Returns the vector whose square makes up for the two means' difference."""
        difference, total = mean - self.mean, self.count + count
        correction = difference * np.float32(np.sqrt(self.count * count / total))
        self.count, self.mean = total, self.mean + difference * np.float32(count / total)
        return correction

    def _add_products(self, vectors: Array) -> None:
        for index, start in enumerate(range(0, vectors.shape[2], STRIP)):
            products = vectors[:, :, start : start + STRIP].mT @ vectors[:, :, : start + STRIP]
            if index == len(self.strips):
                # Not from the heap, where the temporaries around it would keep its memory from ever going back.
                pages = mmap.mmap(-1, products.nbytes, access=mmap.ACCESS_COPY)
                self.strips.append(np.frombuffer(pages, np.float32).reshape(products.shape))
            self.strips[index] += products

    def matrix(self) -> Array:
        """The sums of centred products, [groups, length, length]."""
        groups, _, length = self.mean.shape
        whole = np.empty((groups, length, length), np.float32)
        for start, strip in zip(range(0, length, STRIP), self.strips, strict=True):
            whole[:, : start + STRIP, start : start + STRIP] = strip.mT
            whole[:, start : start + STRIP, : start + STRIP] = strip
        return whole


def sample_vectors(x: Array, window: list[nn.WindowAxis], groups: int, random: np.random.Generator) -> Array:
    """Some of the patches of a channels-last tensor, as [groups * parts, count, a part of taps * channels].

    Long ones cost more, and the shortest need few.
    """
    length = np.prod([axis.kernel for axis in window], dtype=int) * x.shape[-1] // groups
    sizes = x.shape[1:-1] if window else ()
    x = x.reshape(-1, *sizes, x.shape[-1])
    shape = [len(x), *(int(axis.positions(size)) for axis, size in zip(window, sizes, strict=True))]  # pyright: ignore
    total, wanted = int(np.prod(shape)), int(np.clip(min(2**27 // (groups * length**2), 8 * length), 64, 192))
    places = np.unravel_index(
        random.choice(total, min(total, wanted * (len(x) if window else 1)), replace=False), shape
    )
    taps = np.indices([axis.kernel for axis in window]).reshape(len(window), -1) if window else ()
    indices, inside = [places[0][:, None]], np.ones((1, 1), bool)
    for axis, size, place, tap in zip(window, sizes, places[1:], taps, strict=True):
        index = place[:, None] * axis.stride - axis.before + tap * axis.dilation
        indices.append(index.clip(0, size - 1))
        inside = inside & (indices[-1] == index)
    patches = x[tuple(indices)]
    if not inside.all():
        patches[~inside] = 0
    by_group = patches.reshape(*patches.shape[:2], groups, -1).swapaxes(1, 2)
    return by_group.reshape(len(patches), -1, part_length(int(length))).swapaxes(0, 1)
