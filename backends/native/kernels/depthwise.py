"""Depthwise convolution. Each lane is a channel, and a dot product takes that channel from several rows at once."""

import functools
import operator
from dataclasses import dataclass

import numpy as np

from ....dialects import nn
from ..code import Memory, Value, concat, loop, minimum
from ..formula import Evaluator, Formula
from ..group import Group
from ..isa import UINT8
from ..kernel import Call, Frame, Kernel, ceil_div
from ..layers import Layer
from ..packing import pack
from ..schedule import widths
from ..staging import Stage
from ..tiles import Tile, choose_dot

BAND_BYTES = 96 * 1024
MOST_UNROLLED = 400
"""Dot products in one tile."""


def fits(layer: Layer) -> bool:
    return layer.groups == len(layer.weights) == layer.source.shape[3] > 1 and layer.weights[0].size <= MOST_UNROLLED


def plan(group: Group, layer: Layer) -> Call:
    isa, source, (vertical, horizontal), (height, width) = group.isa, layer.source, layer.window, layer.output_size
    dot = choose_dot(isa, source.dtype, layer.weight_range, layer.accumulator, exact=True)
    channels, lanes = source.shape[3], isa.lanes(dot.accumulator)
    # With few registers, a longer row of pixels saves more than a second vector does: neighbours share their inputs.
    vectors = 2 if isa.registers > 16 and (channels % (2 * lanes) == 0 or channels > 8 * lanes) else 1
    most = (
        min(isa.registers // 2, MOST_UNROLLED // (horizontal.kernel * ceil_div(vertical.kernel, dot.depth))) // vectors
    )
    tile = Tile(dot, lanes, ceil_div(width, ceil_div(width, max(most, 1))), vectors)
    # Bytes stay bytes until they are loaded, even for a dot product of words.
    stage = layer.stage(UINT8 if source.dtype.itemsize == 1 and dot.depth == 2 else dot.activation)
    weights = pack(tile, layer.weights[None, ..., 0].swapaxes(2, 3), layer.initial(stage.dtype))
    band = max(BAND_BYTES // (stage.row_size * stage.dtype.itemsize * vertical.stride), 2)
    bands = min(ceil_div(ceil_div(height, band), group.threads) * group.threads, height)
    kernel = Depthwise(tile, stage, layer.window, height, width, ceil_div(height, bands), group.formula())
    return group.call(kernel, input=source, weights=weights, border=stage.border(source.dtype, layer.zero_point))


@dataclass(frozen=True)
class Depthwise(Kernel):
    tile: Tile
    """Its rows are neighbouring pixels of one output row."""
    stage: Stage
    window: tuple[nn.WindowAxis, nn.WindowAxis]
    height: int
    width: int
    band: int
    formula: Formula

    def emit(self, frame: Frame) -> None:
        tile, stage, evaluator = self.tile, self.stage, Evaluator(self.formula, frame)
        (vertical, horizontal), channels = self.window, self.formula.columns
        panels, bands = ceil_div(channels, tile.width), ceil_div(self.height, self.band)
        panel_size = (1 + horizontal.kernel * ceil_div(vertical.kernel, tile.dot.depth)) * tile.step_size
        staged = frame.scratch(stage.dtype, ((self.band - 1) * vertical.stride + vertical.span) * stage.row_size)
        with frame.share(stage.shape[0] * bands) as task:
            image, first = task // bands, task % bands * self.band
            count = minimum(self.height - first, self.band)
            needed = (count - 1) * vertical.stride + vertical.span
            stage.emit(frame["input"], frame["border"], staged, image, first * vertical.stride, needed)
            with loop(count) as row, loop(ceil_div(self.width, tile.rows)) as index, loop(panels) as panel:
                pixel = minimum(index * tile.rows, self.width - tile.rows)
                corner = row * (vertical.stride * stage.row_size) + pixel * (horizontal.stride * channels)
                totals = self._multiply(staged.at(corner + panel * tile.width), frame["weights"].at(panel * panel_size))
                for lanes in widths(panel, panels, tile.width, channels):
                    for offset, total in enumerate(totals):
                        place = (image * self.height + first + row) * self.width + pixel + offset
                        evaluator.finish(total[:lanes], place, panel * tile.width)

    def _multiply(self, corner: Memory, weights: Memory) -> list[Value]:
        tile, dot, (vertical, horizontal) = self.tile, self.tile.dot, self.window
        steps, count = ceil_div(vertical.kernel, dot.depth), tile.lanes * dot.depth
        totals: list[list[Value]] = [[] for _ in range(tile.rows)]
        for vector in range(tile.vectors):
            sums = [weights.view(dot.accumulator).load(vector * tile.lanes, tile.lanes)] * tile.rows
            for step in range(steps):
                rows = range(step * dot.depth, min((step + 1) * dot.depth, vertical.kernel))
                stack = functools.cache(functools.partial(self._stack, corner.at(vector * tile.lanes), rows))
                taps = [
                    weights.load((1 + tap * steps + step) * tile.step_size + vector * count, count)
                    for tap in range(horizontal.kernel)
                ]
                for pixel in range(tile.rows):
                    for tap, tap_weights in enumerate(taps):
                        activations = stack(pixel * horizontal.stride + tap * horizontal.dilation)
                        sums[pixel] = dot.apply(sums[pixel], activations, tap_weights)
            for parts, total in zip(totals, sums, strict=True):
                parts.append(total)
        return [concat(parts) for parts in totals]

    def _stack(self, corner: Memory, rows: range, pixel: int) -> Value:
        """The given rows of one pixel, side by side in each lane."""
        dot, row_size = self.tile.dot, self.window[0].dilation * self.stage.row_size
        parts = [corner.load(row * row_size + pixel * self.formula.columns, self.tile.lanes) for row in rows]
        if dot.depth == 1:
            return parts[0]
        unsigned, bits = np.dtype(f"u{corner.dtype.itemsize}"), 8 * dot.activation.itemsize
        fields = (part.view(unsigned).cast(dot.accumulator) << index * bits for index, part in enumerate(parts))
        return functools.reduce(operator.or_, fields).view(dot.activation)
