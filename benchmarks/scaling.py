"""Every command and Python function on a small input, a usual one, and one ten times larger.

    python -m benchmarks.scaling [--grow layers|weights|samples] [--only PATTERN]

A growth well past 10 in the last column is a fault. Compiled code is cached, as it is from a user's second run on.
"""

import fnmatch
import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

import quantir
from quantir.api.exporting import FORMATS
from quantir.api.running import run_all


class Size(NamedTuple):
    layers: int
    channels: int
    samples: int


SMALL = Size(2, 16, 8)
SIZES = {
    "layers": (SMALL, Size(50, 16, 8), Size(500, 16, 8)),
    "weights": (SMALL, Size(16, 128, 8), Size(16, 405, 8)),
    "samples": (SMALL, Size(2, 16, 1000), Size(2, 16, 10_000)),
}
TARGETS = {"relax": "cpu", "native": "cpu"} | {name: name for name in ("onnx", "relay", "tosa", "ascend")}
SIDE = 8
MODEL = "model.relay --params weights.npz"

COMMANDS = {
    "quantize": f"quantize {MODEL} --calib data.npz -o out.mlir",
    "run": "run cpu.mlir --input data.npz -o out.npz",
    "compare": f"compare {MODEL} cpu.mlir --input data.npz --html out.html",
    "prune": f"prune {MODEL} --outputs middle -o out.mlir",
    "inspect": "inspect cpu.mlir",
    "bench": "bench cpu.mlir --seconds 0",
    **{f"export {name}": f"export {TARGETS[name]}.mlir --to {name} -o exported.{name}" for name in FORMATS},
}
READERS_OF_DATA = ("quantize", "run", "compare")


def write_inputs(size: Size) -> None:
    """A residual CNN as Relay text, its weights, and its data."""
    generator, width = np.random.default_rng(0), size.channels
    shape, gain = (width, width, 3, 3), (9 * width * size.layers) ** -0.5
    weights = {f"w{n}": generator.standard_normal(shape, "float32") * np.float32(gain) for n in range(size.layers)}
    parameters = "".join(f", %{name}: Tensor[{shape}, float32]" for name in weights)
    lines = [f"def @main(%x0: Tensor[(1, {width}, {SIDE}, {SIDE}), float32]{parameters}) {{"]
    for n in range(size.layers):
        span = " /* span=middle:0:0 */" * (n == size.layers // 2)
        lines.append(f"  %c{n} = nn.conv2d(%x{n}, %w{n}, padding=[1, 1, 1, 1]){span};")
        lines.append(f"  %x{n + 1} = nn.relu(add(%c{n}, %x{n}));")
    Path("model.relay").write_text("\n".join([*lines, f"  %x{size.layers}", "}"]))
    np.savez("weights.npz", **weights)
    np.savez("data.npz", x0=generator.standard_normal((size.samples, width, SIDE, SIDE), "float32"))


def functions(size: Size) -> dict[str, tuple[Callable[..., object], Callable[[], tuple[Any, ...]]]]:
    """Each with what makes its arguments, which is not timed."""
    model = cache(lambda: quantir.load("model.relay", "weights.npz"))

    def int8(target: str = "cpu") -> Any:
        return quantir.load(quantized(target))

    def onnx_file() -> tuple[str]:
        quantir.export(model(), "model.onnx", "onnx")
        return ("model.onnx",)

    def torch_model() -> tuple[Any, ...]:
        import torch

        convs = (torch.nn.Conv2d(size.channels, size.channels, 3, padding=1) for _ in range(size.layers))
        return torch.nn.Sequential(*convs).eval(), (torch.zeros(1, size.channels, SIDE, SIDE),)

    return {
        "load relay": (quantir.load, lambda: ("model.relay", "weights.npz")),
        "load mlir": (quantir.load, lambda: (quantized("cpu"),)),
        "load onnx": (quantir.load, onnx_file),
        "from_torch": (quantir.from_torch, torch_model),
        "quantize": (quantir.quantize, lambda: (model(), "data.npz")),
        "quantize fast": (quantir.quantize, lambda: (model(), "data.npz", "fast")),
        "save": (quantir.save, lambda: (int8(), "out.mlir")),
        "compile": (quantir.compile, lambda: (int8(),)),
        "run": (run_all, lambda: (int8(), "data.npz")),
        "compare": (quantir.compare, lambda: (model(), int8(), "data.npz")),
        "prune": (quantir.prune, lambda: (model(), None, ["middle"])),
        **{f"export {to}": (quantir.export, lambda to=to: (int8(TARGETS[to]), f"exported.{to}", to)) for to in FORMATS},
    }


def quantized(target: str) -> Path:
    if not (path := Path(f"{target}.mlir")).exists():
        model = quantir.load("model.relay", "weights.npz")
        quantir.save(quantir.quantize(model, "data.npz", quantir.QConfig("fast", target=target)), path)
    return path


def command(line: str) -> tuple[Callable[..., object], Callable[[], tuple[Any, ...]]]:
    def arguments() -> tuple[Any, ...]:
        for target in set(TARGETS.values()) & {word.removesuffix(".mlir") for word in line.split() if "." in word}:
            quantized(target)
        return ([Path(sys.executable).with_name("quantir"), *line.split()],)

    return lambda words: subprocess.run(words, stdout=subprocess.DEVNULL, check=True), arguments


@click.command()
@click.option("--grow", type=click.Choice(list(SIZES)), multiple=True, help="What gets larger. [each in turn]")
@click.option("--only", default="*", metavar="PATTERN", help="Such as 'quantir *' for the commands.")
@click.option("--cpu-time", is_flag=True, help="Count CPU time, which other programs disturb less.")
def main(grow: tuple[str, ...], only: str, cpu_time: bool) -> None:
    clock = (lambda: sum(os.times()[:4])) if cpu_time else time.perf_counter
    for axis in grow or SIZES:
        rows: dict[str, list[float]] = {}
        for size in SIZES[axis]:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                write_inputs(size)
                jobs = functions(size) | {f"quantir {name}": command(line) for name, line in COMMANDS.items()}
                for name in fnmatch.filter(jobs, only):
                    if axis == "samples" and not any(word in READERS_OF_DATA for word in name.split()):
                        continue
                    function, arguments = jobs[name][0], jobs[name][1]()
                    if size != SIZES[axis][-1] or axis == "weights":  # imports, and kernels of new shapes
                        function(*arguments)
                    gc.collect()
                    gc.freeze()  # else one call pays for a full collection of what the imports left
                    start = clock()
                    function(*arguments)
                    rows.setdefault(name, []).append(clock() - start)
                    print(f"{size}, {name}: {rows[name][-1]:.2f} s", file=sys.stderr)
        counts = [getattr(s, axis) if axis != "weights" else 9 * s.layers * s.channels**2 for s in SIZES[axis]]
        print(f"\n| Seconds, by {axis} | {' | '.join(f'{count:,}' for count in counts)} | Growth |\n|---{'|--:' * 4}|")
        for name, times in rows.items():
            print(
                f"| {name} | {' | '.join(f'{t:.2f}' for t in times)} | {times[2] / max(times[1], 0.01):.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
