"""Relax exports, compiled and run by TVM in a process of their own."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.exports import CASES, DYNAMIC, case
from support.relay import assert_matches, normal, run

import quantir
from quantir.api.loading import parse

DIGITS = Path(__file__).parents[2] / "examples/digits"
RUNNER = """
import pathlib, sys
sys.modules["quantir"] = sys.modules["torch"] = None
import numpy as np, tvm
target = tvm.target.Target({"kind": "llvm", "opt-level": 0})
for path in pathlib.Path().glob("*.json"):
    machine = tvm.relax.VirtualMachine(tvm.compile(tvm.ir.load_json(path.read_text()), target), tvm.cpu())
    outputs = machine["main"](*map(tvm.runtime.tensor, np.load(path.with_suffix(".in.npz")).values()))
    outputs = [outputs] if isinstance(outputs, tvm.runtime.Tensor) else outputs
    np.savez(path.with_suffix(".out.npz"), *[output.numpy() for output in outputs])
"""


def model(name):
    if name == "dynamic":
        return parse(DYNAMIC, params={"table": normal(9, 4)}), {"x": normal(3, 7, 4)}
    if name == "digits":
        calibration = {name: array[:16] for name, array in np.load(DIGITS / "calibration.npz").items()}
        module = quantir.quantize(quantir.load(DIGITS / "digits.relay"), calibration)
        return module, {name: array[:1] for name, array in calibration.items()}
    return case(name)


NAMES = [*CASES, "dynamic", "digits"]


def test_tvm_alone_computes_the_same(tmp_path):
    expected = {}
    for name in NAMES:
        module, inputs = model(name)
        quantir.export(module, tmp_path / f"{name}.json", to="relax")
        np.savez(tmp_path / f"{name}.in.npz", **inputs)
        expected[name] = run(module, inputs)
    subprocess.run([sys.executable, "-c", RUNNER], cwd=tmp_path, check=True)
    for name in NAMES:
        print(name)
        for actual, wanted in zip(np.load(tmp_path / f"{name}.out.npz").values(), expected[name], strict=True):
            assert_matches(actual, wanted, 1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_an_export_imports_again(tmp_path, name):
    import tvm

    module, inputs = model(name)
    quantir.export(module, tmp_path / "m.json", to="relax")
    again = quantir.from_relax(tvm.ir.load_json((tmp_path / "m.json").read_text()))
    for actual, wanted in zip(run(again, inputs), run(module, inputs), strict=True):
        assert_matches(actual, wanted, 1e-5)
