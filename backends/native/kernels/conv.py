"""Convolution, read straight from the input with no im2col copy. A linear layer is its 1x1 case."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from ....dialects import nn
from ....dialects.tensors import Array
from ..code import Index, Memory, Value, constant, loop, minimum
from ..formula import Evaluator, Formula
from ..group import Group
from ..kernel import Call, Frame, Kernel, ceil_div, divide
from ..layers import Layer
from ..packing import pack
from ..saturation import Watch, add_spills, take_spills
from ..schedule import Schedule, widths
from ..staging import Stage
from ..tiles import Accumulators, Tile, choose_dot, shift

MOST_SPILLED = 0.36
"""Past this share of extra steps, the exact dot product is faster than the one that saturates."""
HIGHEST_WATCHED_ZERO = 32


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
    # A low zero point means a ReLU's output, unless the few channels are a picture's.
    zero = int(layer.zero_point.max()) + shift(source.dtype, dot.activation)
    is_watched = dot.saturates and zero <= HIGHEST_WATCHED_ZERO and layer.groups == 1 and channels > 32
    if dot.saturates and not is_watched:
        spills = take_spills(tile, packed)
        if len(spills.steps) > MOST_SPILLED * len(packed) * (packed.shape[1] - 1) * tile.vectors:
            return plan(group, layer, exact=True)
        offsets = np.dot([stride for _, stride in runs], np.unravel_index(spills.steps, [size for size, _ in runs]))
        arguments |= {"spill_starts": spills.starts, "spill_offsets": offsets, "spill_weights": spills.weights}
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
        is_watched,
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
    is_watched: bool
    formula: Formula

    def emit(self, frame: Frame) -> None:
        tile, schedule, evaluator = self.tile, self.schedule, Evaluator(self.formula, frame)
        steps = math.prod(count for count, _ in self.runs)
        columns, panels_a_group = self.formula.columns // self.groups, schedule.panels // self.groups
        with schedule.tasks(frame) as (image, first, stop, first_panel, stop_panel):
            activations = self._activations(frame, image, first // self.width, (stop - 1) // self.width)
            watch = Watch(frame, schedule.band // tile.rows, steps) if self.is_watched else None
            if watch:
                with self._tiles(activations, first, stop) as (index, _, rows):
                    with _nest(self.runs[:-1]) as (run, offset):
                        watch.scan(rows, offset, run * self.runs[-1][0], self.runs[-1][0])
                    watch.end_tile(index)
            with loop(first_panel, stop_panel) as panel:
                group, own_panel = divide(panel, panels_a_group) if self.groups > 1 else (0, panel)
                bias = frame["weights"].at(panel * ((1 + steps) * tile.step_size))
                weights = bias.at(tile.step_size)
                with self._tiles(activations.at(group * self.group_channels), first, stop) as (index, pixels, rows):
                    totals = Accumulators(tile, bias)
                    with _nest(self.runs) as (step, offset):
                        totals.step(rows, offset, weights.at(step * tile.step_size))
                        schedule.prefetch(tile, weights.at(steps * tile.step_size), index * steps + step)
                    if watch:
                        watch.mend(totals, rows, index, weights)
                    elif tile.dot.saturates:
                        add_spills(frame, totals, rows, panel)
                    for lanes in widths(constant(own_panel), panels_a_group, tile.width, columns):
                        for row, pixel in enumerate(pixels):
                            column = group * columns + own_panel * tile.width
                            evaluator.finish(totals.row(row)[:lanes], image * schedule.rows + pixel, column)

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
            yield index, pixels, [activations.at(offset) for offset in offsets]

    def _activations(self, frame: Frame, image: Value, first_row: Value, last_row: Value) -> Memory:
        """Where the image starts, or would start if all of it were staged."""
        if self.stage is None:
            return frame["input"].at(image * self.strides[0])
        stride, span = self.vertical.stride, self.vertical.span
        most_rows = ceil_div(self.schedule.band - 1, self.width) * stride + span
        staged = frame.scratch(self.stage.dtype, most_rows * self.stage.row_size)
        count = (last_row - first_row) * stride + span
        self.stage.emit(frame["input"], frame["border"], staged, image, first_row * stride, count)
        return staged.at(0 - first_row * self.strides[1])

    def _offset(self, pixel: Value) -> Index:
        row, column = divide(pixel, self.width)
        return row * self.strides[1] + column * self.strides[2]
