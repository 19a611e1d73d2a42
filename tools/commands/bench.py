"""`quantir bench`."""

import time
from collections.abc import Callable
from pathlib import Path

import click

from ...api.units import milliseconds
from . import options
from .terminal import table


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
    table(rows, indent=0)
