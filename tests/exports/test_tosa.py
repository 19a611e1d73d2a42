"""TOSA exports, compiled and run by IREE."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.random_graphs import random_model
from support.tosa import compile_tosa

import quantir
from quantir.api.loading import parse

DIGITS = Path(__file__).parents[2] / "examples" / "digits"


def exported(module, folder):
    quantir.export(module, folder / "model.mlir", to="tosa")
    return folder / "model.mlir"


def assert_same_bits(module, path, inputs):
    expected = quantir.compile(module, backend="reference")(inputs)
    np.testing.assert_equal(compile_tosa(path)(*inputs.values()), expected)


def test_digits_model_gives_the_same_bits(tmp_path):
    module = quantir.quantize(
        quantir.load(DIGITS / "digits.relay"), DIGITS / "calibration.npz", quantir.QConfig(target="tosa")
    )
    theirs, ours = compile_tosa(exported(module, tmp_path)), quantir.compile(module, backend="reference")
    for sample in np.load(DIGITS / "eval.npz")["data"][:100, None]:
        np.testing.assert_equal(theirs(sample), ours(sample))


def test_cnn_needs_no_int64_and_one_transpose(tmp_path):
    rng = np.random.default_rng(0)
    text = """def @main(%x: Tensor[(1, 3, 12, 12), float32], %a: Tensor[(8, 3, 3, 3), float32],
                        %b: Tensor[(8, 1, 3, 3), float32], %c: Tensor[(5, 8), float32]) {
      %0 = nn.max_pool2d(nn.relu(nn.conv2d(%x, %a, strides=[2, 2], padding=[1, 1])), pool_size=[3, 3], padding=[1, 1]);
      %1 = nn.relu(add(%0, nn.conv2d(%0, %b, groups=8, padding=[1, 1])));
      nn.dense(nn.batch_flatten(nn.global_avg_pool2d(%1)), %c)
    }"""
    shapes = {"a": (8, 3, 3, 3), "b": (8, 1, 3, 3), "c": (5, 8), "x": (4, 3, 12, 12)}
    params = {name: rng.normal(size=shape).astype("float32") for name, shape in shapes.items()}
    samples = params.pop("x")
    module = quantir.quantize(parse(text, params=params), {"x": samples}, quantir.QConfig(target="tosa"))
    path = exported(module, tmp_path)
    assert "xi64>" not in path.read_text()
    assert path.read_text().count("tosa.transpose") == 1
    assert_same_bits(module, path, {"x": samples[:1] * 3})


def test_transformer_block(tmp_path):
    rng = np.random.default_rng(0)
    text = """def @main(%ids: Tensor[(1, 6), int64], %mask: Tensor[(1, 6), int64], %table: Tensor[(20, 8), float32],
                        %gain: Tensor[(8), float32], %weight: Tensor[(8, 8), float32]) {
      %0 = nn.layer_norm(take(%table, %ids, axis=0), %gain, %gain);
      %1 = multiply(subtract(1f, cast(%mask, dtype="float32")), -10000f);
      %2 = nn.attention(%0, %0, nn.dense(%0, %weight), %1, heads=2, scale=0.5f);
      nn.dense(nn.gelu(add(%0, %2)), %weight)
    }"""
    shapes = {"table": (20, 8), "gain": (8,), "weight": (8, 8)}
    params = {name: rng.normal(size=shape).astype("float32") for name, shape in shapes.items()}
    samples = {
        "ids": rng.integers(20, size=(8, 6)),
        "mask": (np.arange(6) < rng.integers(2, 7, (8, 1))).astype("int64"),
    }
    module = quantir.quantize(parse(text, params=params), samples, quantir.QConfig(target="tosa"))
    assert_same_bits(module, exported(module, tmp_path), {name: array[:1] for name, array in samples.items()})


@pytest.mark.parametrize("seed", range(2 * int(os.environ.get("QUANTIR_SEEDS", 1))))
def test_random_integer_models_give_the_same_bits(seed, tmp_path):
    module, inputs = random_model(seed, quantized=True, length=6, arithmetics=["fixed_point"])
    assert_same_bits(module, exported(module, tmp_path), inputs)


@pytest.mark.parametrize(
    ("type", "body", "message"),
    [
        ("(2), float32", "exp(%x)", "nn.exp.*computes in floats; quantize with --target tosa"),
        ("(2), float32", 'qnn.quantize(%x, 0.3f, 0, out_dtype="int8")', "quant.quantize.*--target tosa"),
        ("(?), int8", "add(%x, %x)", "input 'x'.*--shape"),
        ("(2), uint8", "add(%x, %x)", "no uint8"),
    ],
)
def test_what_tosa_lacks_is_refused(type, body, message, tmp_path):
    (tmp_path / "model.mlir").write_text("earlier")
    with pytest.raises(quantir.QuantirError, match=message):
        exported(parse(f"def @main(%x: Tensor[{type}]) {{ {body} }}"), tmp_path)
    assert (tmp_path / "model.mlir").read_text() == "earlier"
