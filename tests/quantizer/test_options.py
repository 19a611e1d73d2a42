import re

import pytest
from support.quantizing import DIGITS, encoder, sentences

import quantir
from quantir import QConfig, QuantirError
from quantir.passes.quantizer.report import report


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nbit_wieght": 4}, "no option 'nbit_wieght'; did you mean 'nbit_weight'"),
        ({"preset": "integer_only"}, "did you mean 'integer-only'"),
        ({"calibrate_mode": "kl_divergance"}, "did you mean 'kl_divergence'"),
        ({"nbit_input": 1}, "must lie in [2, 16]"),
        ({"nbit_input": "8"}, "must be an integer"),
        ({"equalize": 1}, "must be true or false"),
        ({"skip_conv_layers": 0}, "must be a list"),
        ({"nbit_input": 16, "dtype_input": "int8"}, "does not fit"),
        ({"symmetric": True, "dtype_input": "uint8"}, "need a signed"),
        ({"layers": {"a": {"precison": "float"}}}, "layer 'a': there is no option 'precison'; did you mean"),
        ({"layers": {"a": {"b": {"precision": "float"}}}}, "needs quotes"),
        ({"layers": ["a"]}, "must map names to options"),
        ({"target": "onnx", "token_scales": True}, "target 'onnx' needs token_scales = False"),
        ({"preset": "integer-only", "target": "ascend"}, "target 'ascend' needs"),
        ({"preset": "integer-only", "target_sqnr": 30}, "integer_only forbids"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(QuantirError, match=re.escape(message)):
        QConfig(**options)


def test_toml(tmp_path):
    path = tmp_path / "q.toml"
    path.write_text('\ufeffpreset = "relay"\nnbit_weight = 4\n[layers."a.*"]\nprecision = "float"\n', "utf-8")
    layers = {"a.*": {"precision": "float"}}
    assert QConfig.load(path, preset=None) == QConfig("relay", nbit_weight=4, layers=layers)
    assert QConfig.load(path, preset="fast") == QConfig("fast", nbit_weight=4, layers=layers)
    path.write_text("nbit_weight = = 4")
    with pytest.raises(QuantirError, match=r"q.toml: this is not valid TOML.*line 1"):
        QConfig.load(path)


def test_overrides_by_name_and_glob():
    layers = {"[qk]": {"precision": "float"}, "up.weight": {"precision": "int16"}}
    found = report(quantir.quantize(encoder(), sentences(16), QConfig(layers=layers)))
    wider = {layer.name: layer.precision for layer in found.layers if layer.precision != "int8"}
    assert wider == {"q.weight": "float", "k.weight": "float", "up.weight": "int16"}
    assert all(bool(layer.note) == (layer.name in wider) for layer in found.layers)
    assert found.int8_share == pytest.approx(1 - 4 * 32 / (8 * 32 + 2 * 12))


def test_override_of_no_layer():
    with pytest.raises(QuantirError, match="no layer 'dwn'; did you mean 'down'"):
        quantir.quantize(encoder(), sentences(4), QConfig(layers={"dwn": {"precision": "float"}}))


def test_module_is_left_alone():
    module = quantir.load(DIGITS / "digits.relay")
    before = str(module)
    quantir.quantize(module, DIGITS / "calibration.npz")
    assert str(module) == before
