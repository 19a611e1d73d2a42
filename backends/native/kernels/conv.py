"""Convolution, read straight from the input with no im2col copy. A linear layer is its 1x1 case."""

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from ....dialects import nn
from ....dialects.tensors import Array
from ..code import Index, Memory, Value, constant, loop, minimum
from ..formula import Evaluator, Formula
from ..group import Group
from ..kernel import Call, Frame, Kernel, ceil_div, divide
from ..layers import Layer
from ..packing import pack, take_spills
from ..schedule import Schedule, widths
from ..staging import Stage
from ..tiles import Accumulators, Tile, choose_dot

MOST_SPILLED = 0.4
"""Past this share of extra steps, the exact dot product is faster than the one that saturates."""


def plan(group: Group, layer: Layer, exact: bool = False) -> Call:
    source, (vertical, horizontal), (height, width) = layer.source, layer.window, layer.output_size
    dot = choose_dot(group.isa, source.dtype, layer.weight_range, layer.accumulator, exact)
    outputs, _, _, group_channels = layer.weights.shape
    channels, columns = source.shape[3], outputs // layer.groups
    tile = Tile.choose(group.isa, dot, height * width, columns)
    stage = layer.stage(dot.activation)
    # A run is a stretch of the window that is contiguous in memory: a whole row of it, where it can be.
    by_row = layer.groups == 1 and horizontal.dilation == 1
    length = group_channels * (horizontal.kernel if by_row else 1)
    is_padded = any(axis.before or axis.after for axis in layer.window)
    is_packed = source.strides[3] == 1 and (horizontal.kernel == 1 or source.strides[2] == channels)
    is_staged = is_padded or not is_packed or source.dtype != dot.activation or length % dot.depth != 0
    row_stride, pixel_stride = (stage.row_size, channels) if is_staged else source.strides[1:3]
    runs = [(vertical.kernel, vertical.dilation * row_stride)]
    if not by_row:
        runs.append((horizontal.kernel, horizontal.dilation * pixel_stride))
    runs.append((ceil_div(length, dot.depth), dot.depth))

    packed = pack(tile, layer.weights.reshape(layer.groups, columns, -1, length), layer.initial(dot.activation))
    arguments: dict[str, Array] = {"weights": packed}
    if dot.saturates:
        spills = take_spills(packed)
        if len(spills.steps) > MOST_SPILLED * packed.shape[0] * (packed.shape[1] - 1):
            return plan(group, layer, exact=True)
        offsets = np.dot([stride for _, stride in runs], np.unravel_index(spills.steps, [size for size, _ in runs]))
        arguments |= {"spill_starts": spills.starts, "spill_offsets": offsets, "spill_weights": spills.weights}
    if is_staged:
        arguments["border"] = stage.border(source.dtype, layer.zero_point)
    row_bytes = channels * dot.activation.itemsize * min(vertical.stride, vertical.span) * horizontal.stride
    row_bytes += min(outputs, 256) * next(iter(group.results.values())).dtype.itemsize // 2
    schedule = Schedule.choose(
        tile, group.threads, source.shape[0], height * width, row_bytes, len(packed), packed.nbytes
    )
    strides = source.strides[0], row_stride * vertical.stride, pixel_stride * horizontal.stride
    kernel = Conv(
        tile,
        schedule,
        stage if is_staged else None,
        vertical,
        width,
        strides,
        tuple(runs),
        layer.groups,
        group_channels,
        group.formula(),
    )
    return group.call(kernel, input=source, **arguments)


@dataclass(frozen=True)
class Conv(Kernel):
    tile: Tile
    schedule: Schedule
    stage: Stage | None
    vertical: nn.WindowAxis
    width: int
    strides: tuple[int, int, int]
    """From one image, output row and output pixel to the next, in the activations that are read."""
    runs: tuple[tuple[int, int], ...]
    """The count and stride of each loop over the window, outermost first."""
    groups: int
    group_channels: int
    formula: Formula

    def emit(self, frame: Frame) -> None:
        tile, schedule, evaluator = self.tile, self.schedule, Evaluator(self.formula, frame)
        steps = int(np.prod([count for count, _ in self.runs]))
        columns, panels_a_group = self.formula.columns // self.groups, schedule.panels // self.groups
        with schedule.tasks(frame) as (image, first, stop, first_panel, stop_panel):
            activations = self._activations(frame, image, first // self.width, (stop - 1) // self.width)
            with loop(first_panel, stop_panel) as panel:
                group, own_panel = divide(panel, panels_a_group) if self.groups > 1 else (0, panel)
                weights = frame["weights"].at(panel * ((1 + steps) * tile.step_size))
                with loop((stop - first + (tile.rows - 1)) // tile.rows) as index:
                    # Rows past the end repeat the last one, and store the same result again.
                    pixels = [first + index * tile.rows + row for row in range(tile.rows)]
                    if schedule.rows % tile.rows:
                        pixels = [minimum(pixel, stop - 1) for pixel in pixels]
                    rows = [activations.at(self._offset(pixel) + group * self.group_channels) for pixel in pixels]
                    totals = self._multiply(frame, rows, weights, panel, index * steps, steps)
                    for lanes in widths(constant(own_panel), panels_a_group, tile.width, columns):
                        for row, pixel in enumerate(pixels):
                            column = group * columns + own_panel * tile.width
                            evaluator.finish(totals.row(row)[:lanes], image * schedule.rows + pixel, column)

    def _activations(self, frame: Frame, image: Value, first_row: Value, last_row: Value) -> Memory:
        """Where the image starts, or would start if all of it were staged."""
        if self.stage is None:
            return frame["input"].at(image * self.strides[0])
        stride, span = self.vertical.stride, self.vertical.span
        most_rows = (ceil_div(self.schedule.band - 1, self.width)) * stride + span
        staged = frame.scratch(self.stage.dtype, most_rows * self.stage.row_size)
        count = (last_row - first_row) * stride + span
        self.stage.emit(frame["input"], frame["border"], staged, image, first_row * stride, count)
        return staged.at(0 - first_row * self.strides[1])

    def _offset(self, pixel: Value) -> Index:
        row, column = divide(pixel, self.width)
        return row * self.strides[1] + column * self.strides[2]

    def _multiply(
        self, frame: Frame, rows: list[Memory], weights: Memory, panel: Value, done: Value, steps: int
    ) -> Accumulators:
        tile, totals = self.tile, Accumulators(self.tile, weights)
        with ExitStack() as loops:
            step, offset = 0, 0
            for count, stride in self.runs:
                if count > 1:
                    index = loops.enter_context(loop(count))
                    step, offset = step * count + index, offset + index * stride
            totals.step(rows, offset, weights.at((step + 1) * tile.step_size))
            self.schedule.prefetch(tile, weights.at((1 + steps) * tile.step_size), done + step)
        if tile.dot.saturates:
            starts = frame["spill_starts"]
            with loop(starts.load(panel), starts.load(panel + 1)) as spill:
                totals.step(rows, frame["spill_offsets"].load(spill), frame["spill_weights"].at(spill * tile.step_size))
        return totals
