"""Times import, prune and print on long chains of ops, and the load of Relay text with large metadata.

python benchmarks/large_graphs.py
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import quantir
from quantir.api.loading import parse
from quantir.dialects.text import print_text

LENGTHS = (5_000, 50_000)
LAYERS, WIDTH = 19, 1024


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def chain(length: int) -> str:
    note = "/* ty=Tensor[(1, 8), float32] */"
    calls = (f"add(%{index - 1}, %x)" if index % 2 else f"nn.relu(%{index - 1})" for index in range(1, length))
    lines = "".join(f"  %{index} = {call} {note};\n" for index, call in enumerate(calls, 1))
    return f"def @main(%x: Tensor[(1, 8), float32]) {{\n  %0 = abs(%x) {note};\n{lines}  %{length - 1}\n}}\n"


def write_with_metadata(path: Path) -> None:
    random = np.random.default_rng(0)
    weights = {f"w{index}": random.random((WIDTH, WIDTH), np.float32) for index in range(LAYERS)}
    parameters = "".join(f", %{name}" for name in weights)
    layers = "".join(f"let %x = nn.dense(%x, %{name});" for name in weights)
    text = f"def @main(%x: Tensor[(1, {WIDTH}), float32]{parameters}) {{ {layers} %x }}"
    quantir.export(parse(text, params=weights), path, to="relay")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.relay")
        write_with_metadata(path)
        print(f"{path.stat().st_size / 1e6:.0f} MB with metadata: load {timed(quantir.load, path)[1]:.2f} s")
        quantir.prune(parse(chain(4)), outputs="2")  # imports what the timed calls need
        for length in LENGTHS:
            path.write_text(chain(length))
            module, loading = timed(quantir.load, path)
            pruned, pruning = timed(quantir.prune, module, None, str(length - 2))
            printing = timed(print_text, pruned)[1]
            each = (loading + pruning + printing) / length * 1e6
            print(
                f"{length:,} ops: import {loading:.2f} s, prune {pruning:.2f} s, print {printing:.2f} s, "
                f"{each:.0f} µs an op in all"
            )


if __name__ == "__main__":
    main()
