"""Convolution, read straight from the input with no im2col copy. A linear layer is its 1x1 case."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from ....dialects import nn
from ....dialects.tensors import Array
from ..code import Index, Memory, Value, constant, loop, minimum, select
from ..formula import Evaluator, Formula
from ..group import Group
from ..kernel import Call, Frame, Kernel, ceil_div, divide
from ..layers import Layer
from ..packing import pack
from ..saturation import Guard, block_limits, goes_by_blocks
from ..schedule import Schedule, widths
from ..staging import Stage
from ..tiles import Accumulators, Tile, choose_dot
from ..windows import Window

LEAST_GUARDED_CHANNELS = 16
"""Fewer are likely a picture's, which span their whole range, so that guarding a saturating dot would not pay."""
LONG_TILE_STEPS = 128
"""Such a tile hides the wait for its epilogue's operands, and prefetching them costs it next to nothing."""


def plan(group: Group, layer: Layer) -> Call:
    source, (vertical, horizontal), (height, width) = layer.source, layer.window, layer.output_size
    outputs, _, _, group_channels = layer.weights.shape
    channels, columns = source.shape[3], outputs // layer.groups
    exact = layer.groups > 1 or channels < LEAST_GUARDED_CHANNELS
    dot = choose_dot(group.isa, source.dtype, layer.weight_range, layer.accumulator, exact)
    tile = Tile.choose(group.isa, dot, height * width, columns)
    stage = layer.stage(dot.activation)
    by_row = layer.groups == 1 and horizontal.dilation == 1
    length = group_channels * (horizontal.kernel if by_row else 1)
    is_padded = any(axis.before or axis.after for axis in layer.window)
    is_packed = source.strides[3] == 1 and (horizontal.kernel == 1 or source.strides[2] == channels)
    is_packed = source.is_dense if dot.saturates else is_packed
    is_staged = is_padded or not is_packed or source.dtype != dot.activation or length % dot.depth != 0
    row_stride, pixel_stride = (stage.row_size, channels) if is_staged or source.is_dense else source.strides[1:3]
    runs = [(vertical.kernel, vertical.dilation * row_stride)]
    if not by_row:
        runs.append((horizontal.kernel, horizontal.dilation * pixel_stride))
    window = Window(tuple(runs), length, dot.depth)

    packed = pack(tile, layer.weights.reshape(layer.groups, columns, -1, length), layer.initial(dot.activation))
    arguments: dict[str, Array] = {"weights": packed}
    if dot.saturates and goes_by_blocks(height * width, columns, window.steps):
        limits = block_limits(packed, window.run_steps)
        arguments |= {"limits": limits, "usual_limit": np.array(limits.mean(), limits.dtype)}
    if is_staged:
        arguments["border"] = stage.border(source.dtype, layer.zero_point)

    row_bytes = channels * dot.activation.itemsize * min(vertical.stride, vertical.span) * horizontal.stride
    row_bytes += min(outputs, 256) * next(iter(group.results.values())).dtype.itemsize // 2
    kernel = Conv(
        tile,
        Schedule.choose(tile, group.threads, source.shape[0], height * width, row_bytes, len(packed), packed.nbytes),
        stage if is_staged else None,
        vertical,
        width,
        (source.strides[0], row_stride * vertical.stride, pixel_stride * horizontal.stride),
        window,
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
    window: Window
    groups: int
    group_channels: int
    formula: Formula

    def emit(self, frame: Frame) -> None:
        tile, schedule, window, evaluator = self.tile, self.schedule, self.window, Evaluator(self.formula, frame)
        panel_size = (1 + window.steps) * tile.step_size
        columns, panels_a_group = self.formula.columns // self.groups, schedule.panels // self.groups
        with schedule.tasks(frame) as (image, first, stop, first_panel, stop_panel):
            first = minimum(first, stop - tile.rows) if schedule.rows % tile.rows else first
            top, bottom = first // self.width, (stop - 1) // self.width
            input_rows = (bottom - top) * self.vertical.stride + self.vertical.span
            band, guard = self._band(frame, image, top, input_rows), None
            tiles = partial(self._tiles, first=first, stop=stop)
            if tile.dot.saturates:
                across = self.strides[1] // self.vertical.stride // self.group_channels
                guard = Guard(frame, tile, window, schedule.band, self._most_input_rows * across, self.group_channels)
                band = guard.look(band, input_rows * across, tiles)
            with loop(first_panel, stop_panel) as panel:
                group, own_panel = divide(panel, panels_a_group) if self.groups > 1 else (0, panel)
                bias = frame["weights"].at(panel * panel_size)
                following = schedule.next_panel(frame, panel, panel_size, image, first)
                bias = guard.prepare(bias) if guard else bias
                with tiles(band.at(group * self.group_channels)) as (index, pixels, rows):
                    totals, weights = Accumulators(tile, bias), bias.at(tile.step_size)
                    column = group * columns + own_panel * tile.width
                    # By panels, the other core likely holds these rows, since most kernels divide a tensor by rows.
                    if schedule.by_panels or window.steps >= LONG_TILE_STEPS:
                        for pixel in pixels:
                            evaluator.prefetch(image * schedule.rows + pixel, column, tile.width)

                    def prefetch(step: Index, steps: int) -> None:
                        schedule.prefetch(tile, following, index * window.steps + step, steps)

                    if guard:
                        guard.multiply(totals, rows, weights, index, panel, prefetch)
                    else:
                        with window.each_run() as (run, offset), loop(window.run_steps) as in_run:
                            step = run * window.run_steps + in_run
                            totals.step(rows, offset + in_run * window.depth, weights.at(step * tile.step_size))
                            prefetch(step, 1)
                    for lanes in widths(constant(own_panel), panels_a_group, tile.width, columns):
                        for row, pixel in enumerate(pixels):
                            evaluator.finish(totals.row(row)[:lanes], image * schedule.rows + pixel, column)

    @property
    def _most_input_rows(self) -> int:
        return ceil_div(self.schedule.band - 1, self.width) * self.vertical.stride + self.vertical.span

    def _band(self, frame: Frame, image: Value, top: Value, input_rows: Value) -> Memory:
        """The input rows that a band reads, which starts in output row `top`."""
        if self.stage is None:
            return frame["input"].at(image * self.strides[0] + top * self.strides[1])
        staged = frame.scratch(self.stage.dtype, self._most_input_rows * self.stage.row_size)
        self.stage.emit(frame["input"], frame["border"], staged, image, top * self.vertical.stride, input_rows)
        return staged

    @contextmanager
    def _tiles(
        self, activations: Memory, first: Value, stop: Value
    ) -> Iterator[tuple[Value, list[Value], list[Memory]]]:
        """A loop over a band's tiles. Gives each one's number, its pixels, and where their windows start."""
        height = self.tile.rows
        with loop((stop - first + (height - 1)) // height) as index:
            # The last tile overlaps the one before it, and stores some results again.
            start = first + index * height
            start = minimum(start, stop - height) if self.schedule.rows % height else start
            row, column = divide(start, self.width)
            corner = activations.at((row - first // self.width) * self.strides[1] + column * self.strides[2])
            places = range(height)
            yield index, [start + place for place in places], [corner.at(self._after(column, p)) for p in places]

    def _after(self, column: Index, pixels: int) -> Index:
        """From the window of a pixel in this column to that of a later one."""
        _, row_stride, pixel_stride = self.strides
        rows, rest = divmod(pixels, self.width)
        offset, wrap = rows * row_stride + rest * pixel_stride, row_stride - self.width * pixel_stride
        if not rest or not self.width % self.tile.rows:
            return offset
        return select(constant(column) < self.width - rest, offset, offset + wrap)
