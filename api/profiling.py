"""Where a native inference spends its time, and how near each kernel comes to the CPU's limit."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from ..backends.native.profile import Timing, peak_rate, profile
from ..dialects import nn
from ..dialects.names import name_of
from ..dialects.tensors import Array, info
from ..passes.execution import Runner
from ..passes.quantizer.report import layer_of


class Kernel(NamedTuple):
    name: str
    kind: str
    result: str
    seconds: float
    least_seconds: float
    """What its multiply-adds would take at the CPU's limit."""


class Profile(NamedTuple):
    isa: str
    threads: int
    limits: dict[str, float]
    """Multiply-adds a second, by precision."""
    kernels: list[Kernel]

    def by_kind(self) -> list[Kernel]:
        """The sums for each kind of kernel, the slowest first."""
        sums: list[Kernel] = []
        for kind in {kernel.kind for kernel in self.kernels}:
            seconds, least = zip(*(kernel[-2:] for kernel in self.kernels if kernel.kind == kind), strict=True)
            sums.append(Kernel(f"{len(seconds)} in all", kind, "", sum(seconds), sum(least)))
        return sorted(sums, key=lambda kernel: -kernel.seconds)


def profile_kernels(run: Runner, inputs: Mapping[str, Array], repeats: int) -> Profile:
    arrays = run.arrays(inputs)
    program: Any = run.program(*[array.shape for array in arrays])
    timings, limits = profile(program, arrays, repeats), {}
    limit = cache(lambda is_float: peak_rate(is_float, program.plan.threads))

    def kernel(timing: Timing) -> Kernel:
        ops = [op for op in timing.ops if op.results and not isinstance(op, nn.ConstantOp)]
        layers, least = list(filter(None, map(layer_of, ops))), 0.0
        for layer in layers:
            is_float = layer.precision == "float"
            limits["float32" if is_float else "int8"] = limit(is_float)
            least += layer.macs / limit(is_float)
        names = [*(layer.name for layer in layers), *(name_of(op.results[0]) for op in ops), *(op.name for op in ops)]
        result = str(info(ops[-1].results[0])) if ops else ""
        return Kernel(next(filter(None, names), ""), timing.kernel, result, timing.seconds, least)

    kernels = list(map(kernel, timings))
    return Profile(program.plan.isa.name, program.plan.threads, limits, kernels)
