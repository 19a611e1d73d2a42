"""Where tensors lie. A reshape, transpose, slice or broadcast is another view of the same buffer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...dialects.tensors import Array, DType
from .code import Index

ALIGNMENT = 64


def aligned_empty(shape: Sequence[int], dtype: DType) -> Array:
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


@dataclass(eq=False)
class Buffer:
    """A constant if it has `data`, an input or output if it has a `port`, and otherwise part of the arena."""

    size: int
    data: Array | None = None
    port: int | None = None


@dataclass(frozen=True)
class View:
    """Strides and the offset count elements. An axis of size 1 has stride 0."""

    buffer: Buffer
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    def __post_init__(self) -> None:
        strides = tuple(stride * (size != 1) for size, stride in zip(self.shape, self.strides, strict=True))
        object.__setattr__(self, "strides", strides)

    @staticmethod
    def new(shape: tuple[int, ...], dtype: DType, port: int | None = None) -> View:
        return View(Buffer(math.prod(shape) * dtype.itemsize, port=port), dtype, shape, dense_strides(shape))

    @staticmethod
    def of(array: Array) -> View:
        if array.flags.c_contiguous:
            return View(Buffer(array.nbytes, array), array.dtype, array.shape, dense_strides(array.shape))
        distinct = array[(..., *(slice(None) if stride else slice(1) for stride in array.strides))]
        # In the order that it has in memory, a transposed array needs no copy.
        order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
        data = np.asarray(distinct.transpose(order), order="C")
        view = View(Buffer(data.nbytes, data), data.dtype, data.shape, dense_strides(data.shape))
        return view.transpose(np.argsort(order).tolist()).broadcast(array.shape)

    @property
    def is_dense(self) -> bool:
        return self == self.as_dense(self.shape)

    def array(self, memory: Array) -> Array:
        """This view of its buffer's bytes."""
        strides = [stride * self.dtype.itemsize for stride in self.strides]
        return np.ndarray(self.shape, self.dtype, memory, self.offset * self.dtype.itemsize, strides)

    def broadcast(self, shape: tuple[int, ...]) -> View:
        return replace(self, shape=shape, strides=(0,) * (len(shape) - len(self.shape)) + self.strides)

    def transpose(self, axes: Sequence[int]) -> View:
        shape, strides = (tuple(values[axis] for axis in axes) for values in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def slice(self, starts: Sequence[int], shape: tuple[int, ...], steps: Sequence[int] = ()) -> View:
        offset = self.offset + sum(start * stride for start, stride in zip(starts, self.strides, strict=True))
        strides = tuple(map(math.prod, zip(self.strides, steps or [1] * len(shape), strict=True)))
        return replace(self, shape=shape, strides=strides, offset=offset)

    def as_dense(self, shape: tuple[int, ...]) -> View:
        """A reshape of a view that is dense."""
        return replace(self, shape=shape, strides=dense_strides(shape))

    def reshape(self, shape: tuple[int, ...]) -> View | None:
        """None if that takes a copy."""
        try:
            strides = as_strided(np.empty(1, np.uint8), self.shape, self.strides).reshape(shape, copy=False).strides
        except ValueError:
            return None
        return replace(self, shape=shape, strides=strides)


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Access(NamedTuple):
    """A view as a matrix: its last axis gives the columns, and all the others the rows."""

    rows: tuple[tuple[int, int], ...]
    """Sizes and strides, outermost first, merged wherever they can be."""
    column: int

    @staticmethod
    def of(shape: Sequence[int], strides: Sequence[int]) -> Access:
        rows: list[tuple[int, int]] = []
        for size, stride in zip(shape[:-1], strides[:-1], strict=True):
            if rows and rows[-1][1] == size * stride:
                rows[-1] = rows[-1][0] * size, stride
            elif size != 1:
                rows.append((size, stride))
        return Access(tuple(rows), strides[-1] if strides else 0)

    @property
    def varies_by_row(self) -> bool:
        return any(stride for _, stride in self.rows)

    @property
    def is_scalar(self) -> bool:
        return not self.column and not self.varies_by_row

    def offset(self, row: Index, column: Index = 0) -> Index:
        offset, inner = column * self.column if self.column else 0, 1
        for axis, (size, stride) in reversed(list(enumerate(self.rows))):
            if stride:
                index = row // inner if inner > 1 else row
                offset = offset + (index % size if axis else index) * stride
            inner *= size
        return offset
