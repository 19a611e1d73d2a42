import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from xdsl.context import Context

import quantir
from quantir.dialects import graph, quant
from quantir.dialects.nn.build import array_of
from quantir.dialects.tensors import tensor_type
from quantir.passes.cpu_expand_ascend import CpuExpandAscend
from quantir.passes.quant_lower_to_ascend import QuantLowerToAscend

DIGITS = Path(__file__).parents[2] / "examples/digits"
RANDOM = np.random.default_rng(0)


def int8(*shape):
    return RANDOM.integers(-128, 128, shape, np.int8)


def documented(sums, scale, offset, dtype):
    """The five steps of the vendor's documentation."""
    real = sums.astype(np.float32) * (scale.view(np.uint32) & 0xFFFFE000).view(np.float32)
    if dtype == "float16":
        return real.clip(-65504, 65504).astype(np.float16)
    return (np.rint(real).clip(-256, 255) + offset).clip(-128, 127).astype(np.int8)


def model(make, **inputs):
    builder = graph.ModelBuilder()
    return builder.finish([make(*(builder.input(name, tensor_type(x.shape, x.dtype)) for name, x in inputs.items()))])


def check(make, expected, backend, **inputs):
    module = model(make, **inputs)
    np.testing.assert_array_equal(quantir.compile(module, backend)(inputs)[0], expected, strict=True)
    if backend == "reference":
        CpuExpandAscend().apply(Context(), module)
        np.testing.assert_array_equal(quantir.compile(module, backend)(inputs)[0], expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "offsets"), [("int8", [0, 5, -128, 127]), ("int8", [-256, 255, 9, -200]), ("float16", None)]
)
@pytest.mark.parametrize("is_constant", [True, False])
def test_matmul(backend, dtype, offsets, is_constant):
    x, weight, bias = int8(2, 9, 24), int8(24, 4), RANDOM.integers(-9999, 9999, 4, np.int32)
    scale, offset = np.float32([0.011, -0.02, 0.5**9, 3.3]), offsets and np.float32(offsets)
    expected = documented(x.astype(int) @ weight + bias, scale, offset, dtype)
    words = quantir.pack_quant_param(scale, offset)
    make = lambda x, words=words: quant.AscendMatmulOp(x, weight, words, bias, dtype=dtype)  # noqa: E731
    check(make, expected, backend, x=x, **{} if is_constant else {"words": words.view(np.int64)})


@pytest.mark.parametrize("shape", [(3,), (3, 1), (3, 5)])
def test_grouped_matmul(backend, shape):
    x, weight, bias = int8(7, 16), int8(3, 16, 5), RANDOM.integers(-9999, 9999, (3, 5), np.int32)
    scale, group = RANDOM.uniform(0.001, 0.01, shape).astype(np.float32), np.array([0, 0, 2, 2, 2, 2, 2])
    sums = np.einsum("mk,mkn->mn", x.astype(int), weight[group]) + bias[group]
    expected, words = documented(sums, scale.reshape(3, -1)[group], 0, "int8"), quantir.pack_quant_param(scale)

    def make(x, ends=np.int64([2, 2, 7])):  # noqa: B008
        return quant.AscendGroupedMatmulOp(x, weight, ends, words, bias, dtype="int8")

    check(make, expected, backend, x=x)
    check(make, expected, backend, x=x, ends=np.int64([2, 2, 7]))
    with pytest.raises(quantir.QuantirError, match="must not fall"):
        check(make, expected, backend, x=x, ends=np.int64([3, 2, 7]))


@pytest.mark.parametrize("dtype", ["int8", "float16"])
def test_conv_pads_with_the_zero_point(backend, dtype):
    x, weight, bias = int8(1, 3, 6, 6), int8(4, 3, 3, 3), RANDOM.integers(-9999, 9999, 4, np.int32)
    scale, offset = np.float32([0.001, 0.002, 0.003, 0.004]), np.float32([7]) if dtype == "int8" else None
    padded = np.pad(x.astype(int), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-77)
    sums = np.einsum("nchwij,ocij->nhwo", np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)), weight)
    expected, words = documented(sums + bias, scale, offset, dtype), quantir.pack_quant_param(scale, offset)
    options = {"dtype": dtype, "padding": [1] * 4, "input_zero_point": -77}
    check(lambda x: quant.AscendConvOp(x, weight, words, bias, **options), expected.transpose(0, 3, 1, 2), backend, x=x)


@pytest.mark.parametrize(
    "options", [{"strides": [2, 3], "padding": [1, 0, 3, 1], "output_padding": [1, 2]}, {"padding": [3, 0, 0, 0]}]
)
def test_a_transposed_conv_on_uint8_lowers_exactly(options):
    x, weight = int8(1, 3, 5, 4).view(np.uint8), int8(4, 3, 3, 2)

    def make(x):
        sums = quant.QConvTransposeOp(x, weight, np.uint8(100), np.int32([1, -900, 3, 4000]), **options)
        mappings = np.float32(2**-9), np.int32(0), np.float32(1), np.uint8(140)
        return quant.RequantizeOp(sums, *mappings, dtype="uint8", min=140, arithmetic="float32", ties="even")

    module = model(make, x=x)
    expected = quantir.compile(module, "reference")(x)[0]
    QuantLowerToAscend().apply(Context(), module)
    assert [op.name for op in module.walk() if "conv" in op.name] == ["quant.ascend_conv"]
    np.testing.assert_array_equal(quantir.compile(module, "reference")(x)[0], expected)


@pytest.mark.parametrize("scale", [1e-12, 1e-3, 1e9])
def test_float16_results_neither_overflow_nor_vanish(scale):
    x, weight = int8(2, 5, 64), int8(2, 64, 3)

    def make(x, weight):
        return quant.DequantizeOp(quant.QMatmulOp(x, weight, np.int8(-128)), np.float32(scale), np.int32(0))

    module = model(make, x=x, weight=weight)
    QuantLowerToAscend("nearest").apply(Context(), module)
    actual = quantir.compile(module, "reference")({"x": x, "weight": weight})[0]
    np.testing.assert_allclose(actual, (x.astype(int) + 128) @ weight * scale, rtol=2**-10)


@pytest.fixture(scope="module")
def digits():
    module = quantir.load(DIGITS / "digits.relay")
    return module, quantir.quantize(module, DIGITS / "calibration.npz", quantir.QConfig(target="ascend"))


def test_a_model_has_only_folded_words_and_runs_alike_on_both_backends(digits):
    module, lowered = digits
    layers = [op for op in lowered.walk() if isinstance(op, quant.PackedOp)]
    assert len(layers) == sum(op.name in ("nn.conv", "nn.matmul") for op in module.walk())
    assert all(array_of(op.words).dtype == np.uint64 for op in layers)
    sample = {name: array[:1] for name, array in np.load(DIGITS / "eval.npz").items()}
    native, exact = (quantir.compile(lowered, backend)(sample)[0] for backend in ("native", "reference"))
    np.testing.assert_allclose(native, exact, atol=1e-6)
    np.testing.assert_allclose(native, quantir.compile(module, "reference")(sample)[0], atol=0.1)


def test_the_export_lists_a_graph_whose_tensors_all_exist(digits, tmp_path):
    quantir.export(digits[1], tmp_path / "digits", to="ascend")
    listing, tensors = json.loads((tmp_path / "digits.json").read_text()), load_file(tmp_path / "digits.safetensors")
    known = {*tensors, *(port["name"] for port in listing["inputs"])}
    for node in listing["nodes"]:
        assert known.issuperset(node["operands"])
        known.add(node["result"]["name"])
    assert listing["outputs"][0]["tensor"] in known
    layers = [op for op in digits[1].walk() if isinstance(op, quant.PackedOp)]
    for op, names in zip(layers, (node["layer"] for node in listing["nodes"] if "layer" in node), strict=True):
        np.testing.assert_array_equal(tensors[names["words"]], array_of(op.words), strict=True)
        assert tensors[names["weight"]].dtype == np.int8 and tensors[names["bias"]].dtype == np.int32
        assert tensors[names["input_scale"]] > 0 and tensors[names["input_zero_point"]] == op.input_zero_point
    with pytest.raises(quantir.QuantirError, match="--target ascend"):
        quantir.export(digits[0], tmp_path / "float", to="ascend")


def test_an_exported_matmul_has_its_weight_as_k_by_n(tmp_path):
    weight, words = int8(4, 24), quantir.pack_quant_param(0.5)
    module = model(lambda x: quant.AscendMatmulOp(x, weight, words, dtype="int8", transpose_rhs=True), x=int8(2, 24))
    quantir.export(module, tmp_path / "layer.json", to="ascend")
    (node,) = json.loads((tmp_path / "layer.json").read_text())["nodes"]
    np.testing.assert_array_equal(load_file(tmp_path / "layer.safetensors")[node["layer"]["weight"]], weight.T)
    assert node["attributes"]["transpose_rhs"] is False
