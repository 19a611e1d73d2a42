"""Weight files, and binding them to a model."""

import pickle
import re
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from support.relay import assert_matches, normal, run

import quantir
from quantir.api.loading import parse
from quantir.dialects import graph
from quantir.dialects.names import input_names
from quantir.dialects.text import print_text

MODEL = """def @main(%x: Tensor[(2, 3), float32], %fc.weight: Tensor[(4, 3), float32], %v_param_1: Tensor[(4), float32],
                     %mask: Tensor[(2, 4), float32], %fc.gain: float32) {
  nn.bias_add(nn.dense(%x, %fc.weight), %v_param_1) * %mask * %fc.gain
}"""
WEIGHTS = {"fc.weight": normal(4, 3), "_param_1": normal(4), "fc.gain": np.array(2, np.float32)}
INPUTS = {"x": normal(2, 3), "mask": normal(2, 4)}


def check(module, weights=WEIGHTS):
    weight, bias, gain = (weights[name].astype(np.float32) for name in WEIGHTS)
    assert_matches(run(module, INPUTS)[0], (INPUTS["x"] @ weight.T + bias) * INPUTS["mask"] * gain)


def refused(message):
    return pytest.raises(quantir.QuantirError, match=re.escape(message))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_safetensors_of_any_float_type_with_extra_tensors(tmp_path, dtype):
    weights = {name: array.astype(dtype) for name, array in WEIGHTS.items()}
    save_file(weights | {"bn.num_batches_tracked": np.array(7)}, tmp_path / "w.bin")
    check(parse(MODEL, params=tmp_path / "w.bin"), weights)


def test_compressed_npz_in_fortran_order_and_big_endian(tmp_path):
    np.savez_compressed(tmp_path / "w.npz", **{name: x.astype(">f4", order="F") for name, x in WEIGHTS.items()})
    check(parse(MODEL, params=tmp_path / "w.npz"))


def test_mlir_text_binds_too():
    check(parse(print_text(parse(MODEL)), params=WEIGHTS))


def test_the_callers_arrays_are_copied():
    weights = {name: array.copy() for name, array in WEIGHTS.items()}
    module = parse(MODEL, params=weights)
    weights["fc.weight"][:] = 0
    check(module)


@pytest.mark.parametrize(("absent", "reported"), [("fc.weight",) * 2, ("_param_1", "v_param_1"), ("fc.gain",) * 2])
def test_a_missing_weight_is_told_from_an_input(absent, reported):
    weights = {name: array for name, array in WEIGHTS.items() if name != absent}
    with refused(f"the weights lack parameter '{reported}'."):
        parse(MODEL, params=weights)


def test_a_shape_declares_that_it_is_an_input():
    weights = {name: array for name, array in WEIGHTS.items() if name != "fc.weight"}
    module = parse(MODEL, params=weights, shapes={"fc.weight": (4, 3)})
    assert input_names(graph.main(module)) == ["x", "fc.weight", "mask"]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (WEIGHTS | {"fc.weight": normal(3, 4)}, "'fc.weight' is float32[4, 3] in the model, but float32[3, 4]"),
        (WEIGHTS | {"fc.weight": np.ones((4, 3), np.int8)}, "but int8[4, 3] in the weights"),
        ({"conv.weight": normal(1)}, "no tensor here ('conv.weight') is named as a parameter of the model ('x', "),
        ({"fc.weights": normal(4, 3), "_param_1": normal(4)}, "did you mean 'fc.weights'?"),
    ],
)
def test_weights_of_another_model(weights, message):
    with refused(message):
        parse(MODEL, params=weights)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_is_unpickled(tmp_path):
    trap = Trap(tmp_path / "sprung")
    np.savez(tmp_path / "w.npz", **{"fc.weight": np.array(trap, object)})
    (tmp_path / "w.pkl").write_bytes(pickle.dumps(trap))
    with zipfile.ZipFile(tmp_path / "w.pt", "w") as archive:
        archive.writestr("w/data.pkl", pickle.dumps(trap))
    for name, message in {"w.npz": "it is pickled", "w.pkl": "it is no safetensors", "w.pt": "pickled check"}.items():
        with refused(message):
            parse(MODEL, params=tmp_path / name)
    assert not trap.path.exists()


def test_a_declared_size_is_checked_before_it_is_allocated(tmp_path):
    with zipfile.ZipFile(tmp_path / "w.npz", "w") as archive, archive.open("fc.weight.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (2**40,)})
    (tmp_path / "w.params").write_bytes(struct.pack("<4Q", 0xF7E58D4F05049CB7, 0, 2**60, 2**60))
    for name, message in {"w.npz": "is larger than its data", "w.params": "the data ends too early"}.items():
        with refused(message):
            parse(MODEL, params=tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.relay", None, "cannot read the model: No such file"),
        ("empty.relay", b"", "the file is empty"),
        ("wide.relay", "def @main() { 1 }".encode("utf-16"), "text in UTF-8"),
        ("model.so", b"\x7fELF", "only `quantir.compile` opens"),
        ("model.pth", b"PK", "a pickle could run code"),
        ("model.safetensors", b"", "give it as --params"),
    ],
)
def test_a_file_that_is_no_model(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with refused(message) as raised:
        quantir.load(tmp_path / name)
    assert name in str(raised.value)
