"""A thread's own copy of the input rows that it works on: padded, channels last, and in the dot product's type."""

from dataclasses import dataclass

import numpy as np

from ...dialects.tensors import Array, DType
from .code import Index, Memory, interleave, loop, minimum, otherwise, when
from .group import Group
from .kernel import ceil_div
from .tiles import convert, shift
from .views import View

MOST_PLANES = 4
"""Up to this many channels are interleaved from a channels-first image as it is staged."""


def copy(source: Memory, destination: Memory, count: int, planes: int = 1, plane_stride: int = 0) -> None:
    """`count` activations from each plane, interleaved and converted."""
    if not count:
        return
    lanes = min((64 if planes == 1 else 16) // source.dtype.itemsize, 1 << count.bit_length() - 1)
    with loop(ceil_div(count, lanes)) as index:
        first = minimum(index * lanes, count - lanes) if count % lanes else index * lanes
        parts = [source.load(first + plane * plane_stride, lanes) for plane in range(planes)]
        destination.store(first * planes, convert(interleave(parts), destination.dtype))


@dataclass(frozen=True)
class Stage:
    """An input of [images, height, width, channels], with `top` and `left` padding, in rows of `padded_width`."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    top: int
    left: int
    padded_width: int

    @property
    def row_size(self) -> int:
        return self.padded_width * self.shape[3]

    def border(self, source: DType, zero_point: Array) -> Array:
        """One row of padding."""
        stored = (zero_point.astype(np.int64) + shift(source, self.dtype)).astype(self.dtype)
        return np.ascontiguousarray(np.broadcast_to(stored, (self.padded_width, self.shape[3])))

    def emit(self, source: Memory, border: Memory, staged: Memory, image: Index, first: Index, count: Index) -> None:
        """Stage `count` padded rows, from row `first` on."""
        (_, height, width, channels), (image_stride, row_stride, pixel_stride, channel_stride) = (
            self.shape,
            self.strides,
        )
        with loop(count) as index:
            row, destination = index + first - self.top, staged.at(index * self.row_size)
            with when((row >= 0) & (row < height)):
                pixels, body = source.at(image * image_stride + row * row_stride), destination.at(self.left * channels)
                if channel_stride > 1:
                    copy(pixels, body, width, channels, channel_stride)
                elif width == 1 or pixel_stride == channels:
                    copy(pixels, body, width * channels)
                else:
                    with loop(width) as pixel:
                        copy(pixels.at(pixel * pixel_stride), body.at(pixel * channels), channels)
                copy(border, destination, self.left * channels)
                copy(border, body.at(width * channels), (self.padded_width - self.left - width) * channels)
            with otherwise():
                copy(border, destination, self.row_size)


def stageable(group: Group, source: View) -> View:
    """`source`, or a dense copy if `Stage` cannot read it."""
    channels, (pixel_stride, channel_stride) = source.shape[3], source.strides[2:]
    is_planar = channels <= MOST_PLANES and pixel_stride == 1 and channel_stride > 1
    return source if channels == 1 or channel_stride == 1 or is_planar else group.densify(source)
