"""How a convolution walks the window of one output."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from .code import Index, loop
from .kernel import ceil_div


@dataclass(frozen=True)
class Window:
    """A run is a stretch of the window that is contiguous in memory. It is read in steps of `depth` activations."""

    axes: tuple[tuple[int, int], ...]
    """The count and stride of each loop over runs, outermost first."""
    run_length: int
    depth: int

    @property
    def runs(self) -> int:
        return math.prod(count for count, _ in self.axes)

    @property
    def run_steps(self) -> int:
        return ceil_div(self.run_length, self.depth)

    @property
    def steps(self) -> int:
        return self.runs * self.run_steps

    @contextmanager
    def each_run(self) -> Iterator[tuple[Index, Index]]:
        """Gives each run's number and offset."""
        with ExitStack() as loops:
            run, offset = 0, 0
            for count, stride in self.axes:
                if count > 1:
                    index = loops.enter_context(loop(count))
                    run, offset = run * count + index, offset + index * stride
            yield run, offset
