"""The plan of the one block of memory that holds every intermediate tensor."""

from bisect import insort
from collections.abc import Sequence

from .kernel import ceil_div
from .lowering import Step
from .views import ALIGNMENT, Buffer


def plan_arena(steps: Sequence[Step]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's offset, and the size. A buffer takes the lowest gap that fits, which is likely still cached."""
    used = [[v.buffer for v in step.views if v.buffer.data is None and v.buffer.port is None] for step in steps]
    last_step = {buffer: index for index, buffers in enumerate(used) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    live: list[tuple[int, int]] = []
    size = 0

    def span(buffer: Buffer, start: int) -> tuple[int, int]:
        return start, start + ceil_div(buffer.size, ALIGNMENT) * ALIGNMENT

    for index, buffers in enumerate(used):
        for buffer in buffers:
            if buffer not in offsets:
                start = 0
                for first, stop in live:
                    if first - start >= buffer.size:
                        break
                    start = max(start, stop)
                offsets[buffer] = start
                insort(live, span(buffer, start))
                size = max(size, span(buffer, start)[1])
        for buffer in dict.fromkeys(buffers):
            if last_step[buffer] == index:
                live.remove(span(buffer, offsets[buffer]))
    return offsets, size
