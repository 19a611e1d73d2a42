"""`quantir run`."""

from collections.abc import Callable
from pathlib import Path

import click

from . import options
from .outputs import check_outputs, writing
from .terminal import say, table


@click.command("run")
@options.model
@click.option("--input", type=options.PATH, metavar="DATA", required=True, help="An .npz, an .npy or a folder.")
@options.output("The .npz file for the outputs, which are named out0, out1, ...")
@options.backend
@options.pictures
def command(
    model: options.Model, input: Path, output: Path, backend: str, threads: int | None, data: Callable[[Path], object]
) -> None:
    """Run a model on every sample of DATA."""
    from ...api.running import open_data, run_all, save_arrays

    check_outputs([output], [model.path, model.params, input])
    module = model.load()
    samples = open_data(data(input), module, allow_nan=True)
    arrays = run_all(module, samples, backend, threads)
    with writing():
        save_arrays(arrays, output)
    if output.is_file():  # else it is a pipe, perhaps this very one
        say(f"Wrote {output}")
        rows = [(name, f"{array.dtype}{list(array.shape)}") for name, array in arrays.items()]
        table(rows + ([("pictures", samples.preprocessing)] if samples.preprocessing else []))
