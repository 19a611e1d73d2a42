"""`quant.qsoftmax`, in the arithmetic of its NumPy definition.

Rows go through three sweeps (maximum, weights, results) a block at a time, so that one row's reductions and its
division overlap with the next row's work. Short or strided rows are copied to scratch first.
"""

from dataclasses import dataclass

import numpy as np

from ....dialects import quant
from ....dialects.tensors import DType, info
from ...reference.softmax import LEAST_TOTAL, MOST_GAIN, STEP_BITS, tables
from ..code import Cell, Index, Memory, Value, constant, loop, maximum, minimum, otherwise, select, when
from ..group import Group
from ..isa import INT16, INT32, INT64, UINT8
from ..kernel import Call, Frame, Kernel, ceil_div
from ..shuffles import UINT16, UINT32, Shuffles
from ..views import Access, View

BLOCK_BYTES = 4096
SUMMED_VECTORS = 2**11
"""How many vectors the 32-bit sums take before they move to 64 bits."""


def plan(group: Group, op: quant.QSoftmaxOp) -> Call:
    shape = info(op.input).sizes
    order = [*(axis for axis in range(len(shape)) if axis != op.axis), op.axis]
    views: dict[str, View] = {"input": group.view(op.input), "result": group.results[op.result]}
    if op.mask:
        views["mask"] = group.view(op.mask).broadcast(shape)
    moved = {name: view.transpose(order) for name, view in views.items()}
    accesses = tuple((name, Access.of(view.shape, view.strides)) for name, view in moved.items())
    length, table = shape[op.axis], tables(op.input_scale, op.scale, shape[op.axis])
    words = np.stack([table.low, table.high, table.rest]).astype("<i2")
    # Each table is a plane of low bytes and one of high bytes, repeated in every 16 bytes of the widest vector.
    planes = np.tile(words.view(np.uint8).reshape(3, 16, 2).transpose(0, 2, 1), 4)
    numbers = np.array([table.numerator, table.least_unsaturated, *table.scaled], np.int64)
    rows = int(np.prod(shape)) // length
    kernel = Softmax(rows, length, accesses, table.digit_bits, table.rest_bits, op.zero_point, op.bounds, op.dtype)
    return group.call(kernel, **views, planes=planes, numbers=numbers)


@dataclass(frozen=True)
class Softmax(Kernel):
    rows: int
    length: int
    accesses: tuple[tuple[str, Access], ...]
    digit_bits: int
    rest_bits: int
    zero_point: int
    bounds: tuple[int, int]
    dtype: DType

    def emit(self, frame: Frame) -> None:
        sweeps = _Sweeps(self, frame)
        block = sweeps.block
        tops, totals = frame.scratch(frame["input"].dtype, block), frame.scratch(INT64, block)
        start, stop = frame.span(self.rows)
        with loop((stop - start + block - 1) // block) as number:
            first = start + number * block
            count = minimum(stop - first, block)
            sweeps.copy_staged(first, count, outward=False)
            with loop(count) as slot:
                tops.store(slot, sweeps.maximum(first, slot))
            with loop(count) as slot:
                totals.store(slot, sweeps.weigh(first, slot, tops.load(slot)))
            with loop(count) as slot:
                total = totals.load(slot)
                with when(total >= frame["numbers"].load(1)):
                    sweeps.scale(first, slot, total)
                with otherwise():
                    sweeps.scale_saturated(first, slot, total, tops.load(slot))
            sweeps.copy_staged(first, count, outward=True)


class _Sweeps:
    """A row is whole vectors, then a last one that ends with the row and overlaps the one before it."""

    def __init__(self, kernel: Softmax, frame: Frame) -> None:
        self.kernel, self.frame, self.accesses = kernel, frame, dict(kernel.accesses)
        self.shuffles = Shuffles(frame.isa)
        self.lanes = lanes = self.shuffles.lanes
        self.width = max(kernel.length, lanes)
        self.whole, self.spare = divmod(kernel.length, lanes)
        self.padded = ceil_div(kernel.length, lanes) * lanes
        self.block = max(min(BLOCK_BYTES // self.padded, 32), 1)
        self.weights = frame.scratch(UINT16, self.block * self.padded)
        self.staged = {
            name: frame.scratch(frame[name].dtype, self.block * self.width)
            for name, access in kernel.accesses
            if access.column != 1 or not self.whole
        }
        # The lanes of the last vector that belong to the row, and that no other vector has.
        own = range(lanes - self.spare, lanes) if self.whole else range(self.spare)
        self.foreign = self.shuffles.flags([lane not in own for lane in range(lanes)])

    def _row(self, name: str, first: Value, slot: Value) -> Memory:
        if name in self.staged:
            return self.staged[name].at(slot * self.width)
        return self.frame[name].at(self.accesses[name].offset(first + slot))

    def copy_staged(self, first: Value, count: Value, outward: bool) -> None:
        for name in (name for name in self.staged if (name == "result") == outward):
            with loop(count) as slot:
                own, access = self._row(name, first, slot), self.accesses[name]
                outer = self.frame[name].at(access.offset(first + slot))
                with loop(self.kernel.length) as column:
                    if outward:
                        outer.store(column * access.column, own.load(column))
                    else:
                        own.store(column, outer.load(column * access.column))

    def _hidden(self, first: Value, slot: Value, column: Index, is_last: bool) -> Value | None:
        """Bytes whose top bit is set in the lanes that must not count."""
        hidden = self.foreign if is_last else None
        if "mask" in self.accesses:
            kept = self._row("mask", first, slot).view(UINT8).load(column, self.lanes)
            masked = select(kept.equals(0), constant(255, UINT8), 0)
            hidden = masked if hidden is None else masked | hidden
        return hidden

    def maximum(self, first: Value, slot: Value) -> Value:
        row = self._row("input", first, slot)
        lowest = constant(np.iinfo(row.dtype).min, row.dtype, self.lanes)

        def visible(column: Index, is_padded: bool) -> Value:
            x, hidden = row.load(column, self.lanes), self._hidden(first, slot, column, is_padded)
            return x if hidden is None else select(hidden.view(np.int8) < 0, lowest, x)

        top = Cell(visible(self.width - self.lanes, not self.whole))
        with loop(self.padded // self.lanes - 1) as vector:
            top.value = maximum(top.value, visible(vector * self.lanes, False))
        return top.value.fold(maximum)

    def weigh(self, first: Value, slot: Value, top: Value) -> Value:
        """Keeps each weight's top 15 bits, and returns the sum of the whole weights."""
        kernel, shuffles, lanes = self.kernel, self.shuffles, self.lanes
        row, kept = self._row("input", first, slot), self.weights.at(slot * self.padded)
        planes = [self.frame["planes"].at(64 * plane) for plane in range(6)]
        tops = top.splat(lanes)
        totals = [Cell(constant(0)) for _ in range(2)]

        def add(sums: list[_Sum], column: Index, place: Index, is_last: bool) -> None:
            distance = (tops - row.load(column, lanes)).view(UINT8)
            if kernel.digit_bits < 4:
                distance = minimum(distance, (16 << kernel.digit_bits) - 1)
            lower, upper = distance & 15, distance >> kernel.digit_bits  # the low table repeats itself
            if (hidden := self._hidden(first, slot, column, is_last)) is not None:
                lower = lower | hidden
            low, high, rest = (
                shuffles.words(planes[2 * i : 2 * i + 2], at) for i, at in enumerate((lower, upper, upper))
            )
            for half in range(2):
                kept.store(place + half * lanes // 2, shuffles.rounded_product(high[half], low[half]).view(UINT16))
            for total, factor in zip(sums, (high, rest), strict=True):
                total.add(shuffles.pair_products(factor[0], low[0]) + shuffles.pair_products(factor[1], low[1]))

        def stretch(start: Index, vectors: int, has_last: bool) -> None:
            rest_bound = (vectors + has_last) * 4 * 2 ** (14 + kernel.rest_bits)
            sums = [_Sum(UINT32, lanes // 4, True), _Sum(INT32, lanes // 4, rest_bound > 2**31)]
            with loop(vectors) as vector:
                add(sums, start + vector * lanes, start + vector * lanes, False)
            if has_last:
                add(sums, self.width - lanes, self.whole * lanes, True)
            for total, own in zip(totals, sums, strict=True):
                total.value = total.value + own.total()

        stretches, remainder = divmod(self.whole, SUMMED_VECTORS)
        if stretches:
            with loop(stretches) as index:
                stretch(index * (SUMMED_VECTORS * lanes), SUMMED_VECTORS, False)
        stretch(stretches * SUMMED_VECTORS * lanes, remainder, bool(self.spare))
        return maximum(totals[0].value + (totals[1].value >> kernel.rest_bits), LEAST_TOTAL)

    def scale(self, first: Value, slot: Value, total: Value) -> None:
        kernel, shuffles, lanes = self.kernel, self.shuffles, self.lanes
        result, kept = self._row("result", first, slot), self.weights.at(slot * self.padded)
        gain = ((self.frame["numbers"].load(0) + (total >> 1)) // total).cast(UINT16).splat(lanes // 2)
        # One addition serves both the zero point and the rounding.
        added = (kernel.zero_point << STEP_BITS) + 2 ** (STEP_BITS - 1)
        (low, high), whole = kernel.bounds, np.iinfo(kernel.dtype)
        room = added + MOST_GAIN // 2 < 2**15

        def finish(place: Index, column: Index) -> None:
            halves = []
            for half in range(2):
                fine = shuffles.high_product(kept.load(place + half * lanes // 2, lanes // 2), gain).view(INT16)
                halves.append(((fine if room else minimum(fine, 2**15 - 1 - added)) + added) >> STEP_BITS)
            steps = shuffles.narrowed(halves, kernel.dtype)
            steps = maximum(steps, low) if low > kernel.zero_point else steps
            result.store(column, minimum(steps, high) if high < whole.max else steps)

        if self.spare:  # first, as its overlap holds no weights
            finish(self.whole * lanes, self.width - lanes)
        with loop(self.whole) as vector:
            finish(vector * lanes, vector * lanes)

    def scale_saturated(self, first: Value, slot: Value, total: Value, top: Value) -> None:
        """Rare: the row's maximum lies far above the output's range."""
        kernel, inverse = self.kernel, 2**62 // (total >> 4)
        row, result = self._row("input", first, slot), self._row("result", first, slot)
        with loop(kernel.length) as column:
            scaled = self.frame["numbers"].load((top - row.load(column)).view(UINT8).cast(INT64) + 2)
            if "mask" in self.accesses:
                scaled = select(self._row("mask", first, slot).load(column), scaled, 0)
            steps = ((minimum(scaled, total >> 5) * inverse + 2**51) >> 52) + kernel.zero_point
            result.store(column, minimum(maximum(steps, kernel.bounds[0]), kernel.bounds[1]).cast(kernel.dtype))


class _Sum:
    """An exact sum of 32-bit lanes. If it may wrap, a second sum of their top halves tells how often it did."""

    def __init__(self, dtype: DType, lanes: int, wraps: bool) -> None:
        self.dtype = dtype
        self.wrapped = Cell(constant(0, UINT32, lanes))
        self.coarse = Cell(constant(0, dtype, lanes)) if wraps else None

    def add(self, terms: Value) -> None:
        self.wrapped.value = self.wrapped.value + terms.view(UINT32)
        if self.coarse:
            self.coarse.value = self.coarse.value + (terms.view(self.dtype) >> 16)

    def total(self) -> Value:
        if not self.coarse:
            return self.wrapped.value.view(self.dtype).cast(INT64).fold(Value.__add__)
        coarse, wrapped = (cell.value.fold(Value.__add__) for cell in (self.coarse, self.wrapped))
        return (coarse.cast(INT64) << 16) + (wrapped - (coarse.view(UINT32) << 16)).cast(INT64)
