"""Pools, and reductions over any axis but the last, on channels-last tensors of any spatial rank."""

import math
from contextlib import ExitStack
from dataclasses import dataclass

from ....dialects import cpu, nn
from ....dialects.tensors import DType, info
from ..code import Index, constant, loop, maximum, minimum
from ..formula import Evaluator, Formula
from ..group import Group
from ..kernel import Call, Frame, Kernel, ceil_div, divide
from ..totals import Total

MOST_UNROLLED = 9


def plan(group: Group, op: cpu.PoolOp) -> Call:
    source = group.view(op.input)
    if source.strides[-1] not in (0, 1):
        source = group.densify(source)
    axes = zip(op.window(op.kernel), source.shape[1:-1], info(op.result).sizes[1:-1], source.strides[1:-1], strict=True)
    kernel = Pool(op.kind, op.dtype, tuple(axes), source.strides[0], source.strides[-1], group.formula())
    return group.call(kernel, input=source)


@dataclass(frozen=True)
class Pool(Kernel):
    kind: str
    dtype: DType
    axes: tuple[tuple[nn.WindowAxis, int, int, int], ...]
    """The window, the input's size, the output's size and the input's stride."""
    image_stride: int
    channel_stride: int
    formula: Formula

    def emit(self, frame: Frame) -> None:
        evaluator, channels = Evaluator(self.formula, frame), self.formula.columns
        lanes = min(frame.isa.lanes(self.dtype) * max(2, self.dtype.itemsize), 1 << channels.bit_length() - 1)
        blocks = ceil_div(channels, lanes)
        with frame.share(self.formula.rows * blocks) as task:
            row, block = divide(task, blocks)
            column = minimum(block * lanes, channels - lanes)
            image, positions = row, []
            for _, _, outputs, _ in reversed(self.axes):
                image, position = divide(constant(image), outputs)
                positions.insert(0, position)
            source = frame["input"].at(image * self.image_stride + column * self.channel_stride)
            total = Total(self.kind, self.dtype, lanes)
            with ExitStack() as loops:
                for offset in self._taps(positions, loops):
                    total.add(source.load(offset, lanes, self.channel_stride).cast(self.dtype).splat(lanes))
            evaluator.finish(total.lanewise.value, row, column)

    def _taps(self, positions: list[Index], loops: ExitStack) -> list[Index]:
        """The offsets of the window's elements. Axes that cannot be unrolled open a loop."""
        offsets: list[Index] = [0]
        is_small = math.prod(window.kernel for window, *_ in self.axes) <= MOST_UNROLLED
        for (window, size, outputs, stride), position in zip(self.axes, positions, strict=True):
            start, step = position * window.stride - window.before, window.dilation
            last_start = (outputs - 1) * window.stride - window.before
            is_inside = not window.before and last_start + window.span <= size
            # A max or min is not changed by reading an edge twice, in place of the padding beside it.
            may_repeat = self.kind != "sum" and step == 1 and window.before < window.kernel and last_start < size
            if is_small and (is_inside or may_repeat):
                places = [start + tap * step for tap in range(window.kernel)]
                places = places if is_inside else [minimum(maximum(place, 0), size - 1) for place in places]
            else:
                first = (maximum(0 - start, 0) + (step - 1)) // step
                stop = minimum((maximum(size - start, 0) + (step - 1)) // step, window.kernel)
                places = [start + loops.enter_context(loop(first, stop)) * step]
            offsets = [offset + place * stride for offset in offsets for place in places]
        return offsets
