"""Convolution, read straight from the input with no im2col copy. A linear layer is its 1x1 case."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from ....dialects import nn
from ....dialects.tensors import Array
from ..code import Index, Memory, Value, constant, loop, minimum, otherwise, when
from ..formula import Evaluator, Formula
from ..group import Group
from ..kernel import Call, Frame, Kernel, ceil_div, divide
from ..layers import Layer
from ..packing import pack
from ..saturation import Centring, Watch
from ..schedule import Schedule, widths
from ..staging import Stage
from ..tiles import Accumulators, Tile, choose_dot

LEAST_GUARDED_CHANNELS = 16
"""Fewer are likely a picture's, which span their whole range, so that guarding a saturating dot would not pay."""


def plan(group: Group, layer: Layer) -> Call:
    source, (vertical, horizontal), (height, width) = layer.source, layer.window, layer.output_size
    outputs, _, _, group_channels = layer.weights.shape
    channels, columns = source.shape[3], outputs // layer.groups
    exact = layer.groups > 1 or channels < LEAST_GUARDED_CHANNELS
    dot = choose_dot(group.isa, source.dtype, layer.weight_range, layer.accumulator, exact)
    tile = Tile.choose(group.isa, dot, height * width, columns)
    stage = layer.stage(dot.activation)
    # A run is a stretch of the window that is contiguous in memory: a whole row of it, where it can be.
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
    runs.append((ceil_div(length, dot.depth), dot.depth))

    packed = pack(tile, layer.weights.reshape(layer.groups, columns, -1, length), layer.initial(dot.activation))
    arguments: dict[str, Array] = {"weights": packed}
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
        tuple(runs),
        layer.groups,
        group_channels,
        length,
        group.formula(),
    )
    return group.call(kernel, input=source, **arguments)


@contextmanager
def _nest(runs: Sequence[tuple[int, int]]) -> Iterator[tuple[Index, Index]]:
    """Nested loops. Gives the number of the innermost step, and its offset."""
    with ExitStack() as loops:
        step, offset = 0, 0
        for count, stride in runs:
            if count > 1:
                index = loops.enter_context(loop(count))
                step, offset = step * count + index, offset + index * stride
        yield step, offset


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
    run_length: int
    formula: Formula

    def emit(self, frame: Frame) -> None:
        tile, schedule, evaluator = self.tile, self.schedule, Evaluator(self.formula, frame)
        columns, panels_a_group = self.formula.columns // self.groups, schedule.panels // self.groups
        with schedule.tasks(frame) as (image, first, stop, first_panel, stop_panel):
            top, bottom = first // self.width, (stop - 1) // self.width
            input_rows = (bottom - top) * self.vertical.stride + self.vertical.span
            band, guard = self._band(frame, image, top, input_rows), None
            if tile.dot.saturates:
                guard = watch, centring = self._guard(frame, band, first, stop, input_rows)
                band = centring.activations.unless(~watch.is_crowded, band)
            with loop(first_panel, stop_panel) as panel:
                group, own_panel = divide(panel, panels_a_group) if self.groups > 1 else (0, panel)
                stored = bias = frame["weights"].at(panel * ((1 + self._steps) * tile.step_size))
                following = schedule.next_panel(frame, panel, (1 + self._steps) * tile.step_size, image, first)
                if guard:
                    watch, centring = guard
                    with when(watch.is_crowded):
                        centring.prepare(stored, _nest(self.runs[:-1]), self.runs[-1][0])
                    bias = centring.panel.unless(~watch.is_crowded, stored)
                with self._tiles(band.at(group * self.group_channels), first, stop) as (index, pixels, rows):
                    totals, weights = Accumulators(tile, bias), bias.at(tile.step_size)
                    column = group * columns + own_panel * tile.width
                    if schedule.by_panels:  # the kernels around this one likely divide the same tensors by rows
                        for pixel in pixels:
                            evaluator.prefetch(image * schedule.rows + pixel, column, tile.width)
                    with _nest(self.runs) as (step, offset):
                        totals.step(rows, offset, weights.at(step * tile.step_size))
                        schedule.prefetch(tile, following, index * self._steps + step)
                    if guard:
                        watch, centring = guard
                        with when(watch.is_crowded):
                            centring.add_moved(totals, rows)
                        with otherwise():
                            watch.mend(totals, rows, index, weights)
                    for lanes in widths(constant(own_panel), panels_a_group, tile.width, columns):
                        for row, pixel in enumerate(pixels):
                            evaluator.finish(totals.row(row)[:lanes], image * schedule.rows + pixel, column)

    @property
    def _steps(self) -> int:
        return math.prod(count for count, _ in self.runs)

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

    def _guard(
        self, frame: Frame, band: Memory, first: Value, stop: Value, input_rows: Value
    ) -> tuple[Watch, Centring]:
        channels, run_steps = self.group_channels, self.runs[-1][0]
        across = self.strides[1] // self.vertical.stride // channels
        watch = Watch(frame, self.tile, self.schedule.band, self._steps)
        centring = Centring(frame, self.tile, self._most_input_rows * across, channels, self.run_length, self._steps)
        with self._tiles(band, first, stop) as (index, _, rows), when(~watch.is_crowded):
            with _nest(self.runs[:-1]) as (run, offset):
                watch.scan(rows, offset, run * run_steps, run_steps)
            watch.end_tile(index)
        with when(watch.is_crowded):
            centring.centre(band, input_rows * across)
        return watch, centring

    @contextmanager
    def _tiles(
        self, activations: Memory, first: Value, stop: Value
    ) -> Iterator[tuple[Value, list[Value], list[Memory]]]:
        """A loop over a band's tiles. Gives each one's number, its pixels, and where their windows start."""
        height = self.tile.rows
        with loop((stop - first + (height - 1)) // height) as index:
            pixels = [first + index * height + row for row in range(height)]
            # Rows past the end repeat the last one, and store the same result again.
            whole = self.schedule.rows % height or height
            pixels[whole:] = [minimum(pixel, stop - 1) for pixel in pixels[whole:]]
            if self.width % height:
                offsets = [self._offset(pixel) for pixel in pixels]
            else:
                offsets = [self._offset(pixels[0]) + row * self.strides[2] for row in range(height)]
            top = first // self.width * self.strides[1]
            yield index, pixels, [activations.at(offset - top) for offset in offsets]

    def _offset(self, pixel: Value) -> Index:
        row, column = divide(pixel, self.width)
        return row * self.strides[1] + column * self.strides[2]
