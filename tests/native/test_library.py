import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.native import model, random

import quantir
from quantir.dialects import nn
from quantir.dialects.dims import symbol
from quantir.dialects.graph import ModelBuilder
from quantir.dialects.tensors import tensor_type

EXAMPLES = Path(__file__).parents[2] / "examples"
INDICES = np.array([1, 4, 0])


def export_lookup(path, table):
    quantir.export(model(lambda x: nn.TakeOp(table, x, axis=0), INDICES), path, to="native")


def test_the_example_runs_an_export_without_quantir(tmp_path):
    module = quantir.load(EXAMPLES / "digits" / "digits.relay")
    inputs = {"data": np.load(EXAMPLES / "digits" / "eval.npz")["data"][:1]}
    library = tmp_path / "a model 输入.so"
    quantir.export(module, library, to="native")
    np.savez(tmp_path / "in.npz", **inputs)
    script = (
        "import runpy, sys; sys.modules.update(quantir=None, torch=None); "
        f"runpy.run_path({str(EXAMPLES / 'run_library.py')!r})"
    )
    subprocess.run([sys.executable, "-c", script, library, tmp_path / "in.npz", tmp_path / "out.npz"], check=True)
    expected = quantir.compile(module)(inputs)[0]
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["out0"], expected)
    np.testing.assert_array_equal(quantir.compile(library)(inputs)[0], expected)


def test_a_library_written_again_is_loaded_again(tmp_path):
    tables, runs = [random(seed, (5, 9), "f") for seed in (0, 1)], []
    for table in tables:
        export_lookup(tmp_path / "model.so", table)
        runs.append(quantir.compile(tmp_path / "model.so"))
    for table, run in zip(tables, runs, strict=True):
        np.testing.assert_array_equal(run(INDICES)[0], table[INDICES])
    with pytest.raises(quantir.QuantirError, match="index is outside"):
        runs[0](np.array([1, 5, 0]))
    with pytest.raises(quantir.QuantirError, match=r"has shape \[2\]"):
        runs[0](np.array([1, 0]))


def test_what_a_library_cannot_hold_is_named(tmp_path):
    with pytest.raises(quantir.QuantirError, match=r"nn\.cumsum: has no native kernel"):
        quantir.export(model(lambda x: nn.CumsumOp(x, axis=0), INDICES), tmp_path / "m.so", to="native")
    builder = ModelBuilder()
    dynamic = builder.finish([nn.NegOp(builder.input("x", tensor_type([symbol("n")], "f")))])
    with pytest.raises(quantir.QuantirError, match="give --shape"):
        quantir.export(dynamic, tmp_path / "m.so", to="native")
    assert not list(tmp_path.iterdir())


def test_another_file_is_no_library():
    with pytest.raises(quantir.QuantirError, match="no native export"):
        quantir.compile(EXAMPLES / "digits" / "digits.relay")
