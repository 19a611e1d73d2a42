"""Relay exports, imported again."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.exports import CASES, DYNAMIC, case
from support.relay import assert_matches, case_inputs, normal, program, run

import quantir
from quantir.api.loading import parse
from quantir.dialects.text import print_text

DATA = Path(__file__).parents[1] / "data"
DIGITS = Path(__file__).parents[2] / "examples/digits"


def round_trip(module, folder, *batches):
    """The exported text without its metadata, after checking that it computes the same."""
    before = print_text(module)
    quantir.export(module, folder / "out.relay", to="relay")
    assert print_text(module) == before
    again = quantir.compile(quantir.load(folder / "out.relay"), "reference")
    for inputs in batches:
        outputs = again(dict(zip(again.inputs, inputs.values(), strict=True)))
        for actual, expected in zip(outputs, run(module, inputs), strict=True):
            assert_matches(actual, expected, 1e-6)
    text = (folder / "out.relay").read_text(encoding="ascii").partition("#[metadata]")[0]
    assert "quant." not in text
    return text


def ops_in(text):
    return set(re.findall(r"(?m)^  (?:%\d+ = )?([a-z][\w.]+)\(", text))


@pytest.mark.parametrize("name", CASES)
def test_op(tmp_path, name):
    module, inputs = case(name)
    round_trip(module, tmp_path, inputs)


def test_dynamic_sizes(tmp_path):
    module = parse(DYNAMIC, params={"table": normal(9, 4)})
    assert "Tensor[(?, ?, 4), float32]" in round_trip(module, tmp_path, {"x": normal(1, 3, 4)}, {"x": normal(3, 7, 4)})


@pytest.mark.parametrize("stage", ["6_calibrated", "7_realized"])
def test_tvms_own_stages_come_out_in_their_own_ops(tmp_path, stage):
    path = DATA / f"softmax_head/{stage}.relay"
    assert ops_in(round_trip(quantir.load(path), tmp_path, case_inputs(path))) == ops_in(path.read_text())


def test_names_that_tvms_parser_takes(tmp_path):
    names = ["input:0", "input_0", "dense/bias", "输入", "a*/b", "type"]
    ports = ", ".join(f'%a{i}: tensor<2xf32> {{nn.name = "{name}"}}' for i, name in enumerate(names))
    body = '%0 = nn.sub %a0, %a4 loc("*/ x") func.return %0 : tensor<2xf32>'
    module = parse(f"func.func @main({ports}) -> tensor<2xf32> {{ {body} }}")
    text = round_trip(module, tmp_path, {name: normal(2) * index for index, name in enumerate(names)})
    assert re.findall(r"%(\S+): ", text) == ["input_0_", "input_0", "dense/bias", "__", "a__b", "type_"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("mystery(%x)", "Relay cannot express mystery; cut it off"),
        ('quant.requantize(7, max(%x), 0, 1f, 0, arithmetic="fixed_point")', "which --target relay avoids"),
    ],
)
def test_what_cannot_be_expressed_leaves_the_file_alone(tmp_path, body, message):
    (path := tmp_path / "out.relay").write_text("earlier")
    with pytest.raises(quantir.QuantirError, match=message):
        quantir.export(program(body, x=normal(2)), path, to="relay")
    assert path.read_text() == "earlier"


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"target": "relay"}, {"qnn.quantize", "qnn.conv2d", "qnn.requantize", "qnn.dequantize"}),
        ({"preset": "relay"}, {"nn.conv2d", "fixed_point_multiply"}),
        ({}, set()),
    ],
    ids=["qnn", "realized", "default"],
)
def test_quantized_digits(tmp_path, options, wanted):
    calibration = {name: array[:16] for name, array in np.load(DIGITS / "calibration.npz").items()}
    module = quantir.quantize(quantir.load(DIGITS / "digits.relay"), calibration, quantir.QConfig(**options))
    batches = [{name: array[index : index + 1] for name, array in calibration.items()} for index in range(4)]
    assert ops_in(round_trip(module, tmp_path, *batches)) >= wanted
