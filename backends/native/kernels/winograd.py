"""3x3 convolution by Winograd's minimal filtering, with 2.25 or 4 times fewer products.

On integers it is exact. The transforms are scaled to whole numbers, so the transformed bytes fit 16 bits, and the
sums, which may wrap, end as a known multiple of the true result that is then divided out modulo 2^32.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....dialects.tensors import Array
from ..code import Index, Memory, Value, loop, minimum
from ..formula import Evaluator, Formula
from ..group import Group
from ..isa import FLOAT32, INT32, UINT8, Dot, plain_dot
from ..kernel import Call, Frame, Kernel, ceil_div, divide
from ..layers import Layer
from ..packing import pack
from ..schedule import Schedule, widths
from ..staging import Stage
from ..tiles import Accumulators, Tile, choose_dot

MEMORY_BYTES_A_CYCLE = 6
MOST_RELATIVE_COST = 0.85
"""Of the direct form's estimate, which is the surer one."""


def _input_2(d: Sequence[Value]) -> list[Value]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]]


def _output_2(m: Sequence[Value]) -> list[Value]:
    return [m[0] + m[1] + m[2], m[1] - m[2] + m[3]]


def _input_4(d: Sequence[Value]) -> list[Value]:
    even, odd = d[4] - d[2], d[3] - d[1]
    far_even, far_odd = d[4] - d[2] * 4, d[3] - d[1] * 4
    first, last = (d[0] - d[2]) * 4 + even, d[5] - d[3] - odd * 4
    return [first, far_even + far_odd, far_even - far_odd, even + odd * 2, even - odd * 2, last]


def _output_4(m: Sequence[Value]) -> list[Value]:
    near, near_odd, far, far_odd = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return [m[0] + near + far, near_odd + far_odd * 2, near + far * 4, near_odd + far_odd * 8 + m[5] * 4]


class Form(NamedTuple):
    input: Callable[[Sequence[Value]], list[Value]]
    weights: list[list[int]]
    output: Callable[[Sequence[Value]], list[Value]]
    multiple: int
    """How many times too large the result is."""


FORMS = {
    2: Form(_input_2, [[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]], _output_2, 4),
    4: Form(_input_4, [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 6]], _output_4, 576),
}
"""By the side of the square of outputs that one patch gives."""


def _dot(group: Group, layer: Layer) -> Dot:
    return plain_dot(FLOAT32) if layer.accumulator == FLOAT32 else group.isa.words


def best_side(group: Group, layer: Layer) -> int | None:
    """The form that is worth using, if any."""
    is_plain = layer.groups == 1 and all(axis[:3] == (3, 1, 1) for axis in layer.window)
    is_bytes = layer.source.dtype.itemsize == 1 and layer.weights.dtype == np.int8 and layer.accumulator == INT32
    (outputs, _, _, channels), (height, width) = layer.weights.shape, layer.output_size
    if not is_plain or not (is_bytes or layer.accumulator == FLOAT32) or channels < 16:
        return None
    isa, dot = group.isa, _dot(group, layer)

    def cost(side: int) -> float:
        patches, points = ceil_div(height, side) * ceil_div(width, side), (side + 2) ** 2
        products = Tile.choose(isa, dot, patches, outputs).cycles(patches, outputs) * points * channels / dot.depth
        memory = points * outputs * channels * dot.weight.itemsize / MEMORY_BYTES_A_CYCLE
        transforms = 4 * patches * points * (channels / dot.depth + outputs) / isa.lanes(INT32)
        return max(products, memory) + 0.2 * min(products, memory) + transforms

    direct = choose_dot(isa, layer.source.dtype, layer.weight_range, layer.accumulator, exact=False)
    pixels = height * width
    direct_cost = Tile.choose(isa, direct, pixels, outputs).cycles(pixels, outputs) * 9 * channels / direct.depth
    sides = [side for side in sorted(FORMS, key=cost) if cost(side) < MOST_RELATIVE_COST * direct_cost]
    if sides and is_bytes:
        sizes, sums = (w.sum((1, 2, 3), np.int32) for w in (np.abs(layer.weights, dtype=np.int16), layer.weights))
        peak = 255 * int((sizes + np.abs(sums)).max()) // 2
        sides = [side for side in sides if peak * _power_of_two(FORMS[side].multiple) < 2**31]
    return next(iter(sides), None)


def _power_of_two(number: int) -> int:
    return number & -number


def plan(group: Group, layer: Layer, side: int) -> Call:
    source, dot, form, points = layer.source, _dot(group, layer), FORMS[side], (side + 2) ** 2
    (outputs, _, _, channels), (height, width) = layer.weights.shape, layer.output_size
    patches, across = ceil_div(height, side) * ceil_div(width, side), ceil_div(width, side)
    tile = Tile.choose(group.isa, dot, patches, outputs)
    stage = layer.stage(FLOAT32 if dot.weight == FLOAT32 else UINT8, across * side + 2)
    weights = pack(tile, _transform(layer.weights, form, dot)[None], layer.initial(stage.dtype))
    # A band is larger than the cache would like, since each one reads all the weights again.
    patch_bytes = points * channels * dot.activation.itemsize // 2
    schedule = Schedule.choose(tile, group.threads, source.shape[0], patches, patch_bytes, len(weights), weights.nbytes)
    kernel = Winograd(side, tile, schedule, stage, height, width, group.formula())
    return group.call(kernel, input=source, weights=weights, border=stage.border(source.dtype, layer.zero_point))


def _transform(weights: Array, form: Form, dot: Dot) -> Array:
    """[outputs, 3, 3, channels] as [outputs, points, channels]."""
    both_axes = np.kron(form.weights, form.weights) / (form.multiple if dot.weight == FLOAT32 else 1)
    taps = weights.reshape(len(weights), 9, -1)
    transformed = np.empty((len(weights), len(both_axes), taps.shape[2]), dot.weight)
    for first in range(0, len(weights), 16):
        transformed[first : first + 16] = both_axes.astype(FLOAT32) @ taps[first : first + 16].astype(FLOAT32)
    return transformed


@dataclass(frozen=True)
class Winograd(Kernel):
    side: int
    tile: Tile
    """Its rows are patches."""
    schedule: Schedule
    stage: Stage
    height: int
    width: int
    formula: Formula

    def emit(self, frame: Frame) -> None:
        tile, dot, schedule, stage, side = self.tile, self.tile.dot, self.schedule, self.stage, self.side
        evaluator, points, across = Evaluator(self.formula, frame), (side + 2) ** 2, ceil_div(self.width, side)
        steps = ceil_div(stage.shape[3], dot.depth)
        # One more vector for each point keeps them out of each other's cache sets.
        patch_size = ceil_div(steps, tile.lanes) * tile.lanes * dot.depth
        point_size, product_size = schedule.band * patch_size + 16 * dot.depth, schedule.band * tile.width + 16
        staged = frame.scratch(stage.dtype, ((ceil_div(schedule.band - 1, across) + 1) * side + 2) * stage.row_size)
        inputs = frame.scratch(dot.activation, points * point_size)
        products = frame.scratch(dot.accumulator, points * product_size)
        with schedule.tasks(frame) as (image, first, stop, first_panel, stop_panel):
            top, count = first // across * side, stop - first
            stage.emit(frame["input"], frame["border"], staged, image, top, ((stop - 1) // across + 1) * side + 2 - top)
            with loop(count) as patch, loop(patch_size // (tile.lanes * dot.depth)) as block:
                row, column = divide(first + patch, across)
                channel = block * (tile.lanes * dot.depth)
                corner = staged.at((row * side - top) * stage.row_size + column * (side * stage.shape[3]) + channel)
                self._transform_input(corner, inputs.at(patch * patch_size + channel), point_size)
            tiles = (count + (tile.rows - 1)) // tile.rows
            with loop(first_panel, stop_panel) as panel:
                bias = frame["weights"].at(panel * ((1 + points * steps) * tile.step_size))
                with loop(points) as point, loop(tiles) as index:
                    weights = bias.at((1 + point * steps) * tile.step_size)
                    patches = [index * tile.rows + row for row in range(tile.rows)]
                    read = [minimum(patch, count - 1) for patch in patches] if schedule.rows % tile.rows else patches
                    rows, totals = (
                        [inputs.at(point * point_size + patch * patch_size) for patch in read],
                        Accumulators(tile),
                    )
                    with loop(steps) as step:
                        totals.step(rows, step * dot.depth, weights.at(step * tile.step_size))
                        schedule.prefetch(tile, weights.at(steps * tile.step_size), index * steps + step)
                    for row, patch in enumerate(patches):
                        products.store(point * product_size + patch * tile.width, totals.row(row))
                for lanes in widths(panel, schedule.panels, tile.width, self.formula.columns):
                    outputs = frame.scratch(dot.accumulator, side * side * tile.width)
                    with loop(count) as patch:
                        with loop(tile.vectors) as vector:
                            source, offset = products.at(patch * tile.width), vector * tile.lanes
                            self._transform_output(source.at(offset), product_size, outputs.at(offset))
                        self._finish(evaluator, outputs, bias, lanes, image, first + patch, panel * tile.width)

    def _transform_input(self, corner: Memory, destination: Memory, point_size: int) -> None:
        dot, span, channels = self.tile.dot, range(self.side + 2), self.stage.shape[3]
        lanes = self.tile.lanes * dot.depth

        def pixel(row: int, column: int) -> Value:
            return corner.load(row * self.stage.row_size + column * channels, lanes).cast(dot.activation)

        for index, value in enumerate(_both_axes(FORMS[self.side].input, pixel, span)):
            destination.store(index * point_size, value)

    def _transform_output(self, products: Memory, product_size: int, outputs: Memory) -> None:
        form, span = FORMS[self.side], range(self.side + 2)

        def product(row: int, column: int) -> Value:
            return products.load((row * len(span) + column) * product_size, self.tile.lanes)

        for index, value in enumerate(_both_axes(form.output, product, span)):
            outputs.store(index * self.tile.width, value)

    def _finish(
        self, evaluator: Evaluator, outputs: Memory, bias: Memory, lanes: int, image: Value, patch: Value, column: Index
    ) -> None:
        side, multiple = self.side, FORMS[self.side].multiple
        top, left = (index * side for index in divide(patch, ceil_div(self.width, side)))
        with loop(minimum(self.height - top, side)) as y, loop(minimum(self.width - left, side)) as x:
            total = outputs.load((y * side + x) * self.tile.width, lanes)
            if total.dtype == INT32:
                even = _power_of_two(multiple)
                inverse = np.uint32(pow(multiple // even, -1, 2**32)).view(np.int32)
                total = (total * int(inverse)) >> even.bit_length() - 1
            total = total + bias.view(total.dtype).load(0, lanes)
            evaluator.finish(total, (image * self.height + top + y) * self.width + left + x, column)


def _both_axes(
    transform: Callable[[Sequence[Value]], list[Value]], element: Callable[[int, int], Value], span: range
) -> Iterator[Value]:
    """A square, transformed down each column and then along each row, row by row."""
    columns = [transform([element(row, column) for row in span]) for column in span]
    for row in zip(*columns, strict=True):
        yield from transform(row)
