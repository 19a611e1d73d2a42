"""Saving a model, and opening it again."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.relay import assert_matches, run

import quantir
from quantir.api.loading import parse
from quantir.dialects.text import print_text

ODD = np.float32([-np.inf, np.nan, -0.0, 0.0, 16777216.0, 1e-45])


def model(offset=0.0):
    text = "def @main(%input:0: Tensor[(400), float32], %输入: Tensor[(400), float32]) { %input:0 + transpose(%输入) }"
    return parse(text, params={"输入": np.arange(800, dtype=np.float32)[::2] + offset})


def offset_of(path):
    return run(quantir.load(path), {"input:0": np.zeros(400)})[0][0]


def files(folder):
    return sorted(re.sub("[0-9a-f]{16}", "HASH", path.name) for path in folder.iterdir())


def refused(message):
    return pytest.raises(quantir.QuantirError, match=re.escape(message))


@pytest.mark.parametrize("array", [ODD, np.tile(ODD, 50), np.arange(99) > 7, np.arange(99, dtype=np.uint64) << 58])
def test_every_bit_and_name_survives(tmp_path, array):
    module = parse("def @main(%input:0: float32, %输入) { (%input:0, %输入) }", params={"输入": array})
    quantir.save(module, tmp_path / 'a "b" ü.mlir')
    loaded = quantir.load(tmp_path / 'a "b" ü.mlir')
    assert print_text(loaded) == print_text(module)
    assert run(loaded, {"input:0": 0})[1].tobytes() == array.tobytes()


def test_saving_over_the_file_that_was_loaded(tmp_path):
    quantir.save(model(1), path := tmp_path / "m.mlir")
    loaded = quantir.load(path)
    quantir.save(model(2), path)
    assert (offset_of(path), files(tmp_path)) == (2, ["m.HASH.weights", "m.mlir"])
    quantir.save(loaded, path)
    quantir.save(quantir.load(path), path)
    assert (offset_of(path), files(tmp_path)) == (1, ["m.HASH.weights", "m.mlir"])


@pytest.mark.parametrize("copy", ["backup.mlir", "m.mlir.old"])
def test_a_copy_of_the_text_keeps_its_weights(tmp_path, copy):
    quantir.save(model(1), tmp_path / "m.mlir")
    shutil.copy(tmp_path / "m.mlir", tmp_path / copy)
    quantir.save(model(2), tmp_path / "m.mlir")
    assert offset_of(tmp_path / copy) == 1


def test_saving_through_a_link(tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "latest.mlir").symlink_to(tmp_path / "store/m.mlir")
    quantir.save(model(3), tmp_path / "latest.mlir")
    assert offset_of(tmp_path / "latest.mlir") == offset_of(tmp_path / "store/m.mlir") == 3


def test_weights_that_are_missing_damaged_or_elsewhere(tmp_path):
    (tmp_path / "inner").mkdir()
    quantir.save(model(), path := tmp_path / "inner/m.mlir")
    text, (weights,) = path.read_text(), path.parent.glob("*.weights")
    outside = weights.rename(tmp_path / weights.name)
    with refused(f"the file '{weights.name}' is missing"):
        quantir.load(path)
    weights.write_bytes(outside.read_bytes()[:-1] + b"\1")
    with refused("is damaged, or belongs to another model"):
        quantir.load(path)
    weights.unlink()
    weights.symlink_to(outside)
    with refused("lies outside the model's folder"):
        quantir.load(path)
    path.write_text(text.replace(weights.name, f"../{weights.name}"))
    with refused("with no folder"):
        quantir.load(path)
    quantir.save(model(1), path)
    assert outside.exists()


def test_a_later_format(tmp_path):
    (tmp_path / "m.mlir").write_text("// quantir format 2\nsomething new")
    with refused("the model has format 2, but this release reads format 1"):
        quantir.load(tmp_path / "m.mlir")


def test_a_path_that_cannot_be_written(tmp_path):
    for path in (tmp_path / "absent/m.mlir", tmp_path):
        with refused("cannot write the file"):
            quantir.save(model(), path)
    assert files(tmp_path) == []


def save_in_a_process(folder, preparation):
    """Save new.mlir over m.mlir."""
    script = f"import os, quantir, resource, sys\nmodule = quantir.load('new.mlir')\n{preparation}\n"
    script += "try: quantir.save(module, 'm.mlir')\nexcept quantir.QuantirError as error: sys.exit(str(error))"
    return subprocess.run([sys.executable, "-B", "-c", script], cwd=folder, capture_output=True, text=True)


@pytest.fixture
def folder(tmp_path):
    quantir.save(model(1), tmp_path / "m.mlir")
    quantir.save(model(2), tmp_path / "new.mlir")
    return tmp_path


@pytest.mark.parametrize(("step", "survivor"), [(0, 1), (1, 1), (2, 2)])
def test_a_kill_at_each_step_leaves_one_whole_model(folder, step, survivor):
    kill = f"""steps = iter(range({step}))
sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove") and next(steps, -1) < 0 and os._exit(9))"""
    assert save_in_a_process(folder, kill).returncode == 9
    assert offset_of(folder / "m.mlir") == survivor


@pytest.mark.parametrize("room", [100, 1200], ids=["text", "weights"])
def test_a_full_disk_leaves_the_earlier_model_and_nothing_else(folder, room):
    before = files(folder)
    result = save_in_a_process(folder, f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))")
    assert "cannot write the file" in result.stderr
    assert (offset_of(folder / "m.mlir"), files(folder)) == (1, before)


def test_a_string_that_is_not_closed():
    with refused("before closing string"):
        parse('func.func @main() { "' + "a" * 200)


def test_a_model_saved_in_format_1(backend):
    """Every later release must open these files. Never write them again."""
    saved = Path(__file__).parents[1] / "data/saved"
    case = np.load(saved / "format_1.npz")
    assert_matches(run(quantir.load(saved / "format_1.mlir"), case["data"], backend)[0], case["out0"])
