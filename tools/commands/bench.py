"""`quantir bench`."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...api.units import count, milliseconds, share
from . import options
from .terminal import section, table

if TYPE_CHECKING:
    from ...api.profiling import Kernel

_MOST_REPEATS = 50


@click.command("bench")
@options.model
@click.option("--input", type=options.PATH, metavar="DATA", help="Time its first batch. [made-up values]")
@click.option("--seconds", type=click.FloatRange(0, 3600), default=2.0, metavar="S", help="How long to measure. [2]")
@click.option("--profile", is_flag=True, help="Time each kernel, and show its share of this CPU's limit.")
@options.backend
@options.pictures
def command(
    model: options.Model,
    input: Path | None,
    seconds: float,
    profile: bool,
    backend: str,
    threads: int | None,
    data: Callable[[Path], object],
) -> None:
    """Measure a model's latency."""
    from ...api.compiling import compile
    from ...api.timing import Latency, call_times, made_up_inputs
    from ...dialects import graph
    from ...frontends.data import batches

    if profile and backend != "native":
        raise click.UsageError("--profile needs the native backend")
    module = model.load()
    function = graph.main(module)
    inputs = next(iter(batches(data(input), function))).arrays if input else made_up_inputs(function)
    start = time.perf_counter()
    run = compile(module, backend, threads)
    run(inputs)
    ready = time.perf_counter() - start
    latency = Latency.of(call_times(lambda: run(inputs), seconds))
    spread = f"{milliseconds(latency.low)} to {milliseconds(latency.high)}"
    rows = [
        ("Inputs", ", ".join(f"{name} {array.dtype}{list(array.shape)}" for name, array in inputs.items())),
        ("Compile", f"{ready:.2f} s, with the first call"),
        ("Latency", f"{milliseconds(latency.median)}, the median of {latency.calls} calls; 80% took {spread}"),
    ]
    if profile:
        from ...api.profiling import profile_kernels

        found = profile_kernels(run, inputs, min(latency.calls, _MOST_REPEATS))
        section("Kernels", _kernel_rows(found.kernels), "<<<>>>")
        section("By kind", _kernel_rows(found.by_kind()), "<<<>>>")
        limits = "".join(
            f"; limit {count(rate)} {precision} multiply-adds/s" for precision, rate in found.limits.items()
        )
        rows.append(("CPU", f"{found.isa}, {found.threads} thread(s){limits}"))
        if least := 1e3 * sum(kernel.least_seconds for kernel in found.kernels):
            rows.append(
                ("At the limit", f"{milliseconds(least)}, which is {share(least / latency.median)} of the latency")
            )
    table(rows, indent=0)


def _kernel_rows(kernels: list[Kernel]) -> list[tuple[str, ...]]:
    total = sum(kernel.seconds for kernel in kernels)
    rows = [
        (
            *row[:3],
            f"{1e3 * row.seconds:.3f}",
            share(row.seconds / total),
            share(row.least_seconds / row.seconds or None),
        )
        for row in kernels
    ]
    return [("layer", "kernel", "result", "ms", "of time", "of limit"), *rows]
