"""Attention as one kernel: a few rows of scores at a time, which never leave the cache."""

import functools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....dialects import nn, quant
from .. import functions
from ..code import Index, Memory, Value, concat, constant, loop, maximum, minimum, pieces, select
from ..elementwise import multiply
from ..formula import Evaluator, Formula
from ..group import Group
from ..isa import FLOAT32, INT32, UINT8
from ..kernel import Call, Frame, Kernel
from ..operands import Packer
from ..schedule import Schedule, widths
from ..staging import copy
from ..tiles import Tile, choose_dot, convert, shift
from ..totals import Total
from ..views import View

VECTORS_AT_ONCE = 4


def plan(group: Group, op: nn.AttentionOp | quant.QAttentionOp) -> Call:
    views = [group.view(operand) for operand in (op.query, op.key, op.value)]
    query, key, value = (view if view.strides[2] == 1 else group.densify(view) for view in views)
    (batch, rows, _), keys = query.shape, key.shape[1]
    depth, width = query.shape[2] // op.heads, value.shape[2] // op.heads
    is_float = query.dtype == FLOAT32
    dot = choose_dot(group.isa, query.dtype, (-128, 127), FLOAT32 if is_float else INT32, exact=True)
    # Softmax's constants keep their registers, so that LLVM would spill the accumulators of a wider tile.
    tile = Tile.choose(group.isa, dot, rows, math.gcd(width, 2 * group.isa.lanes(INT32)))
    scores_tile = Tile.choose(group.isa, dot, rows, keys, tile.rows)
    scores = Packer(scores_tile, depth, keys, (1, key.strides[1]), shift(query.dtype, dot.activation))
    values = Packer(tile, keys, width, (value.strides[1], 1), 0 if is_float else shift(UINT8, dot.activation))
    scale = (
        np.full(op.heads, op.scale, FLOAT32) if isinstance(op, nn.AttentionOp) else group.densify(group.view(op.scale))
    )
    mask: dict[str, View] = {"mask": group.view(op.mask).broadcast((batch, op.heads, rows, keys))} if op.mask else {}
    schedule = Schedule.choose(tile, group.threads, batch * op.heads, rows, 1, 1, 0)
    strides = tuple(view.strides for view in (query, key, value, *mask.values()))
    kernel = Attention(scores, values, schedule, op.heads, strides, group.formula())
    dither = {} if is_float else {"dither": quant.QAttentionOp.dither(keys).astype(INT32)}
    return group.call(kernel, query=query, key=key, value=value, scale=scale, **mask, **dither)


@dataclass(frozen=True)
class Attention(Kernel):
    scores: Packer
    values: Packer
    schedule: Schedule
    heads: int
    strides: tuple[tuple[int, ...], ...]
    """Of the query, the key, the value and any mask."""
    formula: Formula

    def emit(self, frame: Frame) -> None:
        scores, values, evaluator = self.scores, self.values, Evaluator(self.formula, frame)
        dot, height, row_size = values.tile.dot, values.tile.rows, scores.panels * scores.tile.width
        packed_keys, packed_values = (frame.scratch(dot.weight, p.panels * p.panel_size) for p in (scores, values))
        queries, products = (
            frame.scratch(dot.activation, height * scores.depth),
            frame.scratch(dot.accumulator, height * row_size),
        )
        weights, factors = frame.scratch(dot.activation, height * row_size), frame.scratch(FLOAT32, height)
        scaled = frame.scratch(FLOAT32, height * row_size)
        with self.schedule.tasks(frame) as (task, first, stop, _, _):
            batch, head = task // self.heads, task % self.heads
            for name, strides, packer, packed, width in (
                ("key", self.strides[1], scores, packed_keys, scores.depth),
                ("value", self.strides[2], values, packed_values, values.columns),
            ):
                with loop(packer.panels) as panel:
                    source = frame[name].at(batch * strides[0] + head * width)
                    packer.pack(source, panel, packed.at(panel * packer.panel_size))
            with loop((stop - first + (height - 1)) // height) as index:

                def token(row: Index) -> Value:
                    return minimum(first + index * height + row, stop - 1)

                with loop(height) as row:
                    source = frame["query"].at(batch * self.strides[0][0] + token(row) * self.strides[0][1])
                    copy(source.at(head * scores.depth), queries.at(row * scores.depth), scores.depth)
                    self._prefetch_next_head(frame, batch, head, token(row))
                    evaluator.prefetch(batch * self.schedule.rows + token(row), head * values.columns, values.columns)
                with loop(scores.panels) as panel:
                    rows = [queries.at(row * scores.depth) for row in range(height)]
                    totals = scores.multiply(rows, packed_keys.at(panel * scores.panel_size))
                    for row in range(height):
                        products.store(row * row_size + panel * scores.tile.width, totals.row(row))
                # Two loops, so that one row's maximum is found while the next row is under way.
                with loop(height) as row:
                    source, own = products.at(row * row_size), scaled.at(row * row_size)
                    factors.store(row, self._score(frame, source, own, batch, head, token(row)))
                with loop(height) as row:
                    own = scaled.at(row * row_size)
                    factors.store(row, self._weigh(frame, own, factors.load(row), weights.at(row * row_size)))
                with loop(values.panels) as panel:
                    rows = [weights.at(row * row_size) for row in range(height)]
                    totals = values.multiply(rows, packed_values.at(panel * values.panel_size))
                    for lanes in widths(panel, values.panels, values.tile.width, values.columns):
                        for row in range(height):
                            result = multiply(totals.row(row)[:lanes].cast(FLOAT32), factors.load(row))
                            column = head * values.columns + panel * values.tile.width
                            evaluator.finish(result, batch * self.schedule.rows + token(row), column)

    def _prefetch_next_head(self, frame: Frame, batch: Value, head: Value, token: Value) -> None:
        """A head takes a short piece of each row, and the CPU does not foresee such strides."""
        sizes = {"query": self.scores.depth, "key": self.scores.depth, "value": self.values.columns}
        for (name, width), strides in zip(sizes.items(), self.strides[:3], strict=True):
            frame[name].prefetch(batch * strides[0] + token * strides[1] + (head + 1) * width, width)

    def _sweep(self) -> Iterator[tuple[Index, int, int]]:
        """Pieces of a row of scores: the first column, the lanes, and how many of them an earlier piece had.

        Several vectors at once hide the latency of the long formula. The last piece overlaps to be whole vectors.
        """
        columns, lanes = self.scores.columns, self._lanes
        for column, count in pieces(columns - columns % lanes, VECTORS_AT_ONCE * lanes):
            yield column, count, 0
        if columns % lanes:
            yield columns - lanes, lanes, -columns % lanes

    @property
    def _lanes(self) -> int:
        return min(self.scores.tile.lanes, 1 << self.scores.columns.bit_length() - 1)

    def _score(self, frame: Frame, products: Memory, scores: Memory, batch: Value, head: Value, token: Value) -> Value:
        """Turn a row of products into scores, and return the greatest."""
        scale, greatest = frame["scale"].load(head), Total("max", FLOAT32, self._lanes)
        for column, lanes, _ in self._sweep():
            score = multiply(products.load(column, lanes).cast(FLOAT32), scale)
            for strides in self.strides[3:]:
                mask = frame["mask"].at(batch * strides[0] + head * strides[1] + token * strides[2])
                score = score + mask.load(column * strides[3], lanes, strides[3]).cast(FLOAT32)
            scores.store(column, score)
            greatest.add(functools.reduce(maximum, score.splat(lanes).split(self._lanes)))
        return greatest.result()

    def _weigh(self, frame: Frame, scores: Memory, greatest: Value, weights: Memory) -> Value:
        """Turn a row of scores into weights, and return the factor that normalizes them."""
        is_float = weights.dtype == FLOAT32
        total = Total("sum", FLOAT32 if is_float else INT32, self._lanes)
        greatest = maximum(greatest, float(np.finfo(FLOAT32).min))
        for column, lanes, repeated in self._sweep():
            score = scores.load(column, lanes)
            weight = functions.exp(score - greatest) if is_float else _integer_weight(greatest - score)
            fresh = concat([constant(0, weight.dtype, repeated), weight[repeated:]]) if repeated else weight
            total.add(functools.reduce(operator.add, fresh.split(self._lanes)))
            rounded = weight if is_float else (weight + frame["dither"].load(column, lanes)) >> 7
            if weights.dtype.itemsize == 1:
                rounded = convert(rounded.cast(UINT8), weights.dtype)
            weights.store(column, rounded.cast(weights.dtype))
        if is_float:
            return select(total.result().equals(0), 0, 1 / total.result())
        return 128 / maximum(total.result(), 1).cast(FLOAT32)


def _integer_weight(gap: Value) -> Value:
    """As `quant.qattention` defines it, for a score this far below the greatest."""
    halvings = minimum(multiply(gap, math.log2(math.e)), 30)
    whole = halvings.call("llvm.ceil")
    first, *others = quant.QAttentionOp.CUBIC
    power = constant(first, FLOAT32)
    for coefficient in others:
        power = multiply(whole - halvings, power) + coefficient
    return power.cast(INT32) >> whole.cast(INT32)
