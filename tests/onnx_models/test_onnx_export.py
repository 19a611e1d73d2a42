"""ONNX exports, checked by the onnx package and run by ONNX Runtime."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.exports import CASES, DYNAMIC, case
from support.onnx_runtime import assert_all_match, run_onnx, session, write_model
from support.random_graphs import random_model
from support.relay import integers, normal, program, run

import quantir
from quantir.api.loading import parse
from quantir.backends.onnx import storage
from quantir.dialects import graph
from quantir.dialects.names import input_names, output_names

DIGITS = Path(__file__).parents[2] / "examples/digits"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def assert_exports(module, inputs, path, **tolerance):
    quantir.export(module, path, to="onnx")
    onnx.checker.check_model(path, full_check=True)
    assert_all_match(run_onnx(path, inputs), run(module, inputs), **tolerance)


def fused_ops(path):
    session(path, optimized := path.with_name("optimized.onnx"))
    return Counter(node.op_type for node in onnx.load(optimized).graph.node)


@pytest.mark.parametrize("name", [name for name in CASES if name != "qconv"])
def test_ops(name, path):
    assert_exports(*case(name), path, may_round=name in ("requantize", "qadd", "means"))


@pytest.mark.parametrize("seed", range(25))
def test_random_float_graphs(seed, path):
    assert_exports(*random_model(seed, dynamic=seed % 2), path, tolerance=1e-3)


def test_dimensions_stay_dynamic(path):
    module = parse(DYNAMIC, params={"table": normal(9, 4)})
    assert_exports(module, {"x": normal(3, 7, 4)}, path)
    assert_all_match(run_onnx(path, {"x": normal(1, 2, 4)}), run(module, {"x": normal(1, 2, 4)}))


@pytest.fixture(scope="module")
def digits():
    return quantir.load(DIGITS / "digits.relay"), dict(np.load(DIGITS / "calibration.npz"))


def test_a_model_for_this_target_runs_in_int8_kernels(digits, path):
    int8 = quantir.quantize(*digits, quantir.QConfig(target="onnx"))
    inputs = {name: array[:1] for name, array in digits[1].items()}
    assert_exports(int8, inputs, path, tolerance=0.02)
    model, ops = onnx.load(path), fused_ops(path)
    assert [port.name for port in model.graph.input] == input_names(graph.main(int8))
    assert [port.name for port in model.graph.output] == output_names(graph.main(int8))
    assert {node.domain for node in model.graph.node} == {""}
    assert ops["QLinearConv"] == sum(node.op_type == "Conv" for node in model.graph.node) > 0
    assert_all_match(run(quantir.load(path), inputs), run(int8, inputs), tolerance=0.02)


def test_a_quantized_model_with_dynamic_sizes(path, tmp_path):
    text = """main (float[n, 3, h, w] x) => (float[] y) {
        a = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, first)
        r = Relu(a)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(r)
        u = Resize(p, , twice)
        j = Concat<axis = 1>(u, u)
        t = ConvTranspose<strides = [2, 2]>(j, second)
        y = Neg(t)
    }"""
    weights = {"first": normal(8, 3, 3, 3), "second": normal(16, 2, 2, 2), "twice": np.float32([1, 1, 2, 2])}
    module = quantir.load(write_model(tmp_path / "float.onnx", text, **weights))
    int8 = quantir.quantize(module, {"x": normal(8, 3, 9, 10)}, quantir.QConfig("fast", target="onnx"))
    for shape in ((1, 3, 9, 10), (3, 3, 6, 13)):
        assert_exports(int8, {"x": normal(*shape)}, path, tolerance=0.01)
    assert fused_ops(path)["QLinearConv"] == 1


@pytest.mark.parametrize("preset", ["default", "integer-only", "relay"])
def test_other_presets_keep_their_arithmetic(digits, preset, path):
    inputs = {name: array[:1] for name, array in digits[1].items()}
    assert_exports(quantir.quantize(*digits, preset), inputs, path, tolerance=0.02)


@pytest.mark.parametrize("peak", [64, 127])
def test_extreme_products_do_not_saturate(peak, path):
    body = (
        'quant.requantize(quant.qconv(%x, %w, 0), 0.0001f, 0, 1f, 0, dtype="uint8", arithmetic="float32"), '
        "quant.dequantize(quant.qmatmul(reshape(%x, newshape=[-1, 32]), reshape(%w, newshape=[32, 4]), 0), 1f, 0), "
        "quant.qconv(%x, %w, 0)"
    )
    x, w = np.full((1, 32, 3, 3), 255, np.uint8), np.full((4, 32, 1, 1), peak, np.int8)
    text = f"def @main(%x: Tensor[(1, 32, 3, 3), uint8], %w: Tensor[(4, 32, 1, 1), int8]) {{ ({body}) }}"
    assert_exports(parse(text, params={"w": w}), {"x": x}, path, tolerance=0)
    assert fused_ops(path).keys() >= {"QLinearConv", "QGemm"}


def test_what_cannot_be_expressed_names_the_remedy(path):
    path.write_bytes(b"earlier")
    module = program("quant.qconv(%x, %w, 0)", x=integers(np.int16, 1, 2, 3, 3), w=integers(np.int16, 2, 2, 1, 1))
    with pytest.raises(quantir.QuantirError, match=r"quant\.qconv.*--target onnx"):
        quantir.export(module, path, to="onnx")
    assert path.read_bytes() == b"earlier"


def test_outputs_may_repeat_or_be_inputs(path):
    x = normal(2, 3)
    assert_exports(program("%y = exp(%x); (%y, %x, %y, 2f)", x=x), {"x": x}, path)


def test_large_weights_go_beside_the_model(path, monkeypatch):
    monkeypatch.setattr(storage, "MOST_INLINE_BYTES", 1000)
    text = (
        "def @main(%x: Tensor[(2, 64), float32], %w: Tensor[(64, 64), float32]) { nn.dense(nn.dense(%x, %w), exp(%w)) }"
    )
    for factor in (1, 2):
        module, inputs = parse(text, params={"w": normal(64, 64) * factor}), {"x": normal(2, 64)}
        assert_exports(module, inputs, path)
        assert path.stat().st_size < 2000
        assert len(list(path.parent.glob("*.data"))) == 1
        assert_all_match(run(quantir.load(path), inputs), run(module, inputs))
