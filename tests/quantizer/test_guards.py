import numpy as np
import pytest
from support.quantizing import linear, model, normal, ops, run, score, sqnr

import quantir
from quantir import QConfig, QuantirError
from quantir.dialects import nn, quant
from quantir.dialects.dims import symbol
from quantir.passes.quantizer.report import report


@pytest.mark.parametrize(
    ("depth", "options", "accumulator"),
    [
        (66_000, {}, "int32"),
        (67_000, {}, "int64"),
        (67_000, {"target": "tosa"}, "int32"),
        (600, {"nbit_input": 16}, "int64"),
    ],
)
def test_no_input_overflows(depth, options, accumulator):
    module = model(lambda _, x: linear(x, np.ones((1, depth), np.float32)), x=(1, depth))
    sparse = np.eye(2, depth, dtype=np.float32)
    quantized = quantir.quantize(module, sparse, QConfig("fast", token_scales=False, equalize=False, **options))
    assert ops(quantized, "quant.qmatmul")[0].dtype == accumulator
    assert ("overflow" in report(quantized).layers[0].note) == (accumulator == "int64")
    assert score(module, quantized, np.ones((1, depth), np.float32)) > 35


def test_tensor_without_a_range_stays_float():
    module = model(
        lambda define, x: linear(nn.ReluOp(linear(define(nn.ExpOp(x), "e"), normal(4, 4) * 1e-35)), normal(4, 4)),
        x=(1, 4),
    )
    first, second = report(quantir.quantize(module, normal(8, 4) + 78)).layers
    assert (first.precision, first.note, second.precision) == ("float", "its input 'e' has no finite range", "int8")


def test_small_signal_on_a_large_offset():
    weight = normal(8, 16) - normal(8, 16).mean(1, keepdims=True)
    module, samples = model(lambda _, x: linear(x, weight), x=(8, 16)), normal(72, 16) + 500
    quantized = quantir.quantize(module, samples[8:])
    assert [layer.precision for layer in report(quantized).layers] == ["int16"]
    assert score(module, quantized, samples[:8]) > 35


def test_nan_inside_the_model():
    module = model(lambda define, x: linear(define(nn.LogOp(x), "log"), normal(4, 4)), x=(1, 4))
    with pytest.raises(QuantirError, match="NaN in tensor 'log', by calibration sample 1"):
        quantir.quantize(module, np.float32([[1] * 4, [-1] * 4]))


@pytest.mark.parametrize("preset", ["default", "integer-only", "relay"])
def test_all_zero(preset):
    module = model(lambda _, x: linear(x, np.zeros((4, 4), np.float32), normal(4)), x=(1, 4))
    assert score(module, quantir.quantize(module, np.zeros((3, 4), np.float32), preset), normal(1, 4)) > 60


def test_op_without_an_integer_form():
    module = model(lambda define, x: linear(define(nn.CumsumOp(x, axis=1), "sums"), normal(4, 4)), x=(1, 4))
    with pytest.raises(QuantirError, match=r"nn.cumsum 'sums': has no integer form"):
        quantir.quantize(module, normal(8, 4), "integer-only")


@pytest.mark.parametrize("preset", ["default", "integer-only"])
def test_dynamic_shapes_stay_dynamic(preset):
    def body(_, x):
        features = nn.ReluOp(nn.ConvOp(x, normal(8, 3, 3, 3), normal(8), padding=(1, 1, 1, 1)))
        return linear(nn.ReduceOp(features, kind="mean", axes=(2, 3)), normal(5, 8))

    module = model(body, x=(symbol("n"), 3, symbol("h"), symbol("w")))
    quantized = quantir.quantize(module, normal(32, 3, 5, 5), preset)
    assert score(module, quantized, normal(3, 3, 6, 7)) > 30


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_float_types(dtype):
    def body(_, x):
        return linear(
            nn.ReluOp(linear(x, normal(8, 8).astype(dtype), normal(8).astype(dtype))), normal(4, 8).astype(dtype)
        )

    module, samples = model(body, x=((4, 8), dtype)), normal(64, 8).astype(dtype)
    quantized = quantir.quantize(module, samples)
    assert (run(quantized, samples[:4]).dtype, report(quantized).int8_share) == (dtype, 1)
    assert score(module, quantized, samples[:4]) > 30


def test_model_that_comes_quantized():
    def round_trip(x, scale, zero, dtype):
        mapping = np.float32(scale), np.array(zero, dtype)
        return quant.DequantizeOp(quant.QuantizeOp(x, *mapping, dtype=dtype, ties="even"), *mapping)

    def body(_, x):
        bias = quant.DequantizeOp(np.int32([90, -70, 0, 800]), np.float32(0.03 * 0.02), np.int32(0))
        x = round_trip(x, 0.03, 128, "uint8")
        y = round_trip(nn.ReluOp(nn.ConvOp(x, round_trip(normal(4, 4, 1, 1), 0.02, 0, "int8"), bias)), 0.04, 0, "uint8")
        return round_trip(nn.AddOp(x, y), 0.07, 60, "uint8")

    module = model(body, x=(1, 4, 6, 6))
    realized = quantir.quantize(module, normal(4, 4, 6, 6), "fast")
    assert [len(ops(realized, f"quant.{name}")) for name in ("qconv", "qadd", "dequantize")] == [1, 1, 1]
    assert sqnr(*(run(m, normal(1, 4, 6, 6)) for m in (module, realized))) > 45
