"""Where an inference spends its time, and how near each kernel comes to the CPU's limit."""

import statistics
import time
import timeit
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Operation

from ...dialects.tensors import Array
from .code import loop
from .isa import FLOAT32, INT32, UINT8, host_isa
from .kernel import Call, Frame, Kernel
from .lowering import Step
from .program import Plan, Program
from .saturation import BLOCK_STEPS, add_block, pinned
from .threads import available_threads
from .tiles import Accumulators, Tile, choose_dot
from .views import aligned_empty


class Timing(NamedTuple):
    kernel: str
    """The loop nest, or "NumPy" for an op that has none."""
    ops: list[Operation]
    seconds: float


def profile(program: Program, inputs: Sequence[Array], repeats: int = 10) -> list[Timing]:
    """The median time of each step. Steps run in order, so each meets the caches as it would in an inference."""
    steps, workspace = program.plan.steps, program.begin(inputs)
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(repeats + 1):
        for number, own in enumerate(times):
            start = time.perf_counter()
            program.run(workspace, number, number + 1)
            own.append(time.perf_counter() - start)
    return [
        Timing(type(step.call.kernel).__name__ if step.call else "NumPy", step.ops, statistics.median(own[1:]))
        for step, own in zip(steps, times, strict=True)
    ]


@dataclass(frozen=True)
class _Peak(Kernel):
    """Nothing but dot products, on operands in the first-level cache."""

    tile: Tile
    steps: int
    rounds: int

    def emit(self, frame: Frame) -> None:
        tile, totals = self.tile, Accumulators(self.tile)
        rows = [
            frame["zeros"].view(tile.dot.activation).at(row * self.steps * tile.dot.depth) for row in range(tile.rows)
        ]
        kept = frame.scratch(tile.dot.accumulator, tile.rows * tile.width)
        weights = frame["zeros"].view(tile.dot.weight)
        if tile.dot.saturates:
            with loop(self.rounds), loop(self.steps // BLOCK_STEPS) as block:
                step = block * BLOCK_STEPS
                own_rows = [row.at(step * tile.dot.depth) for row in rows]
                add_block(tile, pinned(kept, block), own_rows, weights.at(step * tile.step_size), BLOCK_STEPS)
        else:
            with loop(self.rounds), loop(self.steps) as step:
                totals.step(rows, step * tile.dot.depth, weights.at(step * tile.step_size))
            totals.save(kept)


def peak_rate(is_float: bool, threads: int | None = None) -> float:
    """The multiply-adds a second that this CPU reaches, in int8 or in float32."""
    isa, zeros = host_isa(), aligned_empty((2**15,), UINT8)
    zeros[:] = 0
    dot = choose_dot(isa, FLOAT32 if is_float else UINT8, (0, 0), FLOAT32 if is_float else INT32, exact=False)
    kernel = _Peak(Tile.choose(isa, dot, 840, 768), 64, 4000)
    plan = Plan(isa, threads or available_threads(), [Step([], Call(kernel, {"zeros": zeros}), [])], [], [])
    program = Program(plan)
    seconds = min(timeit.repeat(lambda: program([]), number=1, repeat=25))
    return plan.threads * kernel.rounds * kernel.steps * kernel.tile.rows * kernel.tile.step_size / seconds
