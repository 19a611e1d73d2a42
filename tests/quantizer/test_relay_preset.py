import numpy as np
import pytest
from support.quantizing import DATA, DIGITS, float_ops, ops, run, score, sqnr
from xdsl.context import Context

import quantir
from quantir import QConfig, QuantirError
from quantir.backends import reference
from quantir.dialects import graph, nn
from quantir.dialects.nn.build import array_of
from quantir.passes.quant_calibrate import QuantCalibrate
from quantir.passes.quant_realize import QuantRealize
from quantir.passes.quantizer.report import report
from quantir.passes.quantizer.rules import Rule, register

HEAD = DATA / "softmax_head"
SAMPLES = HEAD / "calibration.npz"
INPUT = dict(np.load(HEAD / "7_realized.in.npz"))


def stage(name):
    return quantir.load(HEAD / f"{name}.relay")


def activation_scales(module):
    return [array_of(op.mapping[0]).item() for op in ops(module, "quant.simulated_quantize") if op.kind == "input"]


def test_whole_tail_is_integer():
    quantized = quantir.quantize(stage("1_float"), SAMPLES, "relay")
    assert len(ops(quantized, "quant.qsoftmax")) == len(ops(quantized, "quant.fixed_point_multiply")) == 1
    assert float_ops(quantized) == []
    assert score(stage("1_float"), quantized, INPUT) > 35


def test_scales_are_tvms():
    pools = {op: register(op, Rule()) for op in (nn.AdaptivePoolOp, nn.ReduceOp)}
    try:
        config = QConfig("relay", do_simulation=True)
        kept_in_float = activation_scales(quantir.quantize(stage("1_float"), SAMPLES, config))
    finally:
        for op, rule in pools.items():
            register(op, rule)
    expected = activation_scales(stage("6_calibrated"))
    np.testing.assert_allclose(activation_scales(quantir.quantize(stage("1_float"), SAMPLES, config)), expected, 0.02)
    np.testing.assert_allclose(kept_in_float, np.delete(expected, 1), 0.02)


@pytest.mark.parametrize("name", ["4_partitioned", "5_annotated", "6_calibrated"])
def test_taking_over(name):
    quantized = quantir.quantize(stage(name), SAMPLES, "relay")
    assert report(quantized).int8_share == 1
    steps = (run(quantized, INPUT) - np.load(HEAD / "7_realized.out.npz")["out0"]) / 0.00122377
    assert np.abs(steps).max() <= 2


def test_calibrate_and_realize_alone(backend):
    module = stage("5_annotated")
    QuantCalibrate("relay", data=SAMPLES).apply(Context(), module)
    QuantRealize("relay").apply(Context(), module)
    assert [str(x.type.element_type) for x in ops(module, "quant.qconv")[0].operands[:2]] == ["i8", "i8"]
    steps = (run(module, INPUT, backend) - np.load(HEAD / "7_realized.out.npz")["out0"]) / 0.00122377
    assert np.abs(steps).max() <= 2


@pytest.mark.parametrize("option", ["nbit_input", "nbit_weight"])
@pytest.mark.parametrize("bits", [4, 16])
def test_bit_widths(option, bits, backend):
    quantized = quantir.quantize(stage("1_float"), SAMPLES, QConfig("relay", calibrate_mode="mse", **{option: bits}))
    operand = ops(quantized, "quant.qconv")[0].operands[option == "nbit_weight"]
    high = operand.owner.bounds[1] if option == "nbit_input" else np.abs(array_of(operand)).max()
    assert high == 2 ** (bits - 1) - 1
    assert sqnr(run(stage("1_float"), INPUT), run(quantized, INPUT, backend)) > (20 if bits == 4 else 35)


def digits(**options):
    module = quantir.load(DIGITS / "digits.relay")
    return quantir.quantize(module, DIGITS / "calibration.npz", QConfig("relay", calibrate_mode="minmax", **options))


def test_skipping():
    assert [layer.precision for layer in report(digits(skip_conv_layers=[0, 2])).layers] == ["float", "int8"] * 2
    assert report(digits(debug_enabled_ops=["nn.dense"])).int8_share == 0
    assert report(digits(debug_enabled_ops=["nn.conv2d"])).int8_share == 1


def test_powers_of_two_need_only_shifts():
    config = QConfig("relay", calibrate_mode="global_scale", global_scale=4, weight_scale="power2")
    quantized = quantir.quantize(stage("1_float"), None, config)
    assert ops(quantized, "nn.shift_right")
    assert not ops(quantized, "quant.fixed_point_multiply")
    assert score(stage("1_float"), quantized, INPUT) > 15


def test_partition_conversions():
    quantized = digits(partition_conversions="fully_integral")
    sample = values = [np.load(DIGITS / "eval.npz")["data"][:1]]
    for function in graph.functions(quantized)[1:]:
        values = reference.run(function, values)
    np.testing.assert_array_equal(values[0], run(quantized, sample[0]))
    with pytest.raises(QuantirError, match="'fully_integral' forbids"):
        digits(partition_conversions="fully_integral", skip_conv_layers=[1])
