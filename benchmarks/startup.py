"""How long `quantir-opt` takes on a small file, from the start of the process to its end.

Python's bytecode cache is warm, as it is for an installed package.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

OPT = Path(sys.executable).with_name("quantir-opt")
STAGES = Path(__file__).parents[1] / "tests/data/softmax_head"
RUNS = 5


def median_seconds(command: list[object], environment: dict[str, str]) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    once()
    return statistics.median(once() for _ in range(RUNS))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        cached = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": scratch}
        mlir = Path(scratch, "small.mlir")
        subprocess.run([OPT, STAGES / "1_float.relay", "-o", mlir], env=cached, check=True)
        cases = {
            "import numpy and xdsl": [sys.executable, "-c", "import numpy, xdsl.dialects.func"],
            "MLIR, no pass": [OPT, mlir],
            "Relay, canonicalize-softmax": [OPT, STAGES / "1_float.relay", "--canonicalize-softmax"],
            "Relay, quant-fuse-softmax": [OPT, STAGES / "7_realized.relay", "--quant-fuse-softmax"],
        }
        for name, command in cases.items():
            print(f"{name:30}{median_seconds(command, cached):9.3f} s")


if __name__ == "__main__":
    main()
