"""`quantir quantize`."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...api.units import decibels
from ...dialects.errors import QuantirError
from . import options
from .findings import blame_rows, summary_rows
from .outputs import check_outputs, writing
from .terminal import say, section

if TYPE_CHECKING:
    from ...api.comparison import Comparison

LEAST_SQNR = 15
_CHECKED_SAMPLES = 32


@click.command("quantize")
@options.model
@click.option("--calib", type=options.PATH, metavar="DATA", help="Calibration samples: an .npz, an .npy or a folder.")
@options.output("The .mlir file to write. Its weights go beside it.")
@click.option("--preset", metavar="NAME", help="default, fast, integer-only or relay.")
@click.option("--config", type=options.PATH, metavar="FILE.toml", help="Settings, and overrides for layers.")
@click.option("--target", metavar="NAME", help="Where the model will run: cpu, ascend, onnx, relay or tosa.")
@click.option("--eval", type=options.PATH, metavar="DATA", help="Measure the SQNR on these. [calibration samples]")
@click.option("--labels", type=options.PATH, metavar="FILE.npy", help="The classes of --eval, for top-1 accuracy.")
@click.option("--accept-low-sqnr", is_flag=True, help=f"Write the model even below {LEAST_SQNR} dB.")
@click.option("--save-stats", type=options.PATH, metavar="FILE", help="Keep the calibration statistics.")
@click.option(
    "--stats", type=options.PATH, metavar="FILE", multiple=True, help="Calibrate from these. Repeat to merge."
)
@options.pictures
def command(
    model: options.Model,
    calib: Path | None,
    output: Path,
    preset: str | None,
    config: Path | None,
    target: str | None,
    eval: Path | None,
    labels: Path | None,
    accept_low_sqnr: bool,
    save_stats: Path | None,
    stats: tuple[Path, ...],
    data: Callable[[Path], object],
) -> None:
    """Make a float model an int8 model."""
    _check_usage(calib, eval, labels, stats, preset, target)

    from ...api.comparing import compare
    from ...api.config import QConfig
    from ...api.quantizing import Statistics, calibrate, quantize
    from ...api.saving import save
    from ...dialects import graph
    from ...frontends.data import batches
    from ...frontends.data.sources import holds_pictures
    from ...passes.quantizer.report import report

    check_outputs([output, save_stats], [model.path, model.params, calib, config, eval, labels, *stats])
    chosen = {name: value for name, value in (("preset", preset), ("target", target)) if value}
    settings = (QConfig.load(config, **chosen) if config else QConfig(**chosen)).replace(warn_sqnr=-math.inf)
    module = model.load()
    # The options for pictures are an error only if neither set has any.
    pictured = [path for path in (calib, eval) if path and holds_pictures(path)] or [calib, eval]
    calibration, evaluation = (
        batches(data(path) if path in pictured else path, graph.main(module)) if path else None
        for path in (calib, eval)
    )
    source = calibration
    if stats or save_stats:
        parts = [*map(Statistics.load, stats), *([calibrate(module, calibration)] if calibration else [])]
        source = functools.reduce(Statistics.merge, parts)
        if save_stats:
            with writing():
                source.save(save_stats)
    quantized = quantize(module, source, settings)
    checked, limit = (evaluation, None) if evaluation else (calibration, _CHECKED_SAMPLES)
    found = compare(module, quantized, checked, labels, samples=limit, layers_below=LEAST_SQNR, latency=False)
    rows = summary_rows(found, "evaluation samples" if evaluation else "calibration samples")
    steps = (samples.preprocessing for samples in (calibration, evaluation) if samples and samples.preprocessing)
    rows += [("Pictures", text) for text in dict.fromkeys(steps)]
    section("Kept wider", [(row.name, row.precision, row.note) for row in report(quantized).layers if row.note])
    section("Summary", rows)
    section("Layers at fault", blame_rows(found), "<>>>")
    if found.sqnr is not None and found.sqnr < LEAST_SQNR and not accept_low_sqnr:
        raise _collapse(found)
    with writing():
        save(quantized, output)
    say(f"Wrote {output}")


def _check_usage(
    calib: Path | None, eval: Path | None, labels: Path | None, stats: object, preset: str | None, target: str | None
) -> None:
    from ...api.config import PRESETS, TARGETS

    if not calib and not stats:
        raise click.UsageError("Missing option '--calib' (or '--stats').")
    if not calib and not eval:
        raise click.UsageError("With --stats alone, give --eval DATA to check the result on.")
    if labels and not eval:
        raise click.UsageError("--labels needs --eval.")
    for option, value, known in (("--preset", preset, PRESETS), ("--target", target, TARGETS)):
        if value is not None and value not in known:
            raise click.BadParameter(f"{value!r} is not one of {', '.join(known)}.", param_hint=option)


def _collapse(found: Comparison) -> QuantirError:
    message = f"the SQNR is {decibels(found.sqnr)}, below {LEAST_SQNR} dB, so the model was not written."
    message += " Check that the calibration data is like the real input, or pass --accept-low-sqnr."
    if found.config:
        message += f"\nThese lines in a --config file keep the layers at fault in float:\n{found.config.rstrip()}"
    return QuantirError(message)
