import json
import math
import re
import tomllib
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from support.spoiling import products, spoiled

import quantir
from quantir import QuantirError
from quantir.api.loading import parse
from quantir.dialects.text import print_text
from quantir.passes.analysis.noise import Noise
from quantir.passes.analysis.spread import Spread

DIGITS = Path(__file__).parents[2] / "examples/digits"
HARD = Path(__file__).parents[1] / "data/hard"
SAMPLES = np.load(DIGITS / "eval.npz")["data"][:12]
QUICK = {"backend": "reference", "latency": False}


@pytest.fixture(scope="module")
def digits():
    model = quantir.load(DIGITS / "digits.relay")
    return model, quantir.quantize(model, DIGITS / "calibration.npz")


def two_layers(name="first", batch=4):
    """A float model, and one that rounds its input in steps of 0.5 up to 1, doubles it, and rounds to steps of 0.75."""
    type = "tensor<?x8xf32, #nn.dims<[n, 8]>>" if batch == "?" else f"tensor<{batch}x8xf32>"
    start = f"func.func @main(%x: {type}) -> {type} {{"
    exact = f"""{start}
      %a = nn.abs %x loc("{name}")
      %b = nn.add %a, %a loc("second")
      func.return %b : {type}
    }}"""
    quantized = f"""{start}
      %zero = nn.constant dense<0> : tensor<i32>
      %fine = nn.constant dense<0.5> : tensor<f32>
      %coarse = nn.constant dense<0.75> : tensor<f32>
      %f = nn.abs %x
      %a = quant.quantize %f, %fine, %zero {{dtype = i8, min = 0, max = 2, ties = "even"}} loc("{name}")
      %b = quant.qadd %a, %fine, %zero, %a, %fine, %zero, %coarse, %zero
        {{dtype = i8, arithmetic = "float32", ties = "even"}} loc("second")
      %y = quant.dequantize %b, %coarse, %zero
      func.return %y : {type}
    }}"""
    return parse(exact), parse(quantized)


def sqnr(exact, found):
    return pytest.approx(10 * np.log10(np.sum(exact**2) / np.sum((exact - found) ** 2)), abs=1e-3)


@pytest.mark.parametrize("batch", [4, "?"])
def test_every_figure_follows_its_formula(batch):
    x = np.random.default_rng(0).normal(size=(8, 8)).astype("float32")
    a = np.minimum(np.rint(abs(x) * 2), 2) / 2
    b = np.rint(2 * a / 0.75) * 0.75
    found = quantir.compare(*two_layers(batch=batch), [x[:4], x[4:]], **QUICK)
    first, second = found.layers
    assert found.sqnr == second.total == sqnr(2 * abs(x), b)
    assert found.outputs[0].agreement == np.mean(abs(x).argmax(1) == b.argmax(1))
    assert (first.own, first.inherited, first.range) == (sqnr(abs(x), a), math.inf, (0, 1))
    assert (second.own, second.inherited, second.inputs) == (sqnr(2 * a, b), first.total, [0])
    assert first.clipped == np.mean(abs(x) > 1.25) > 0
    assert sum(first.histogram.counts) == x.size
    seen = slice(None if batch == 4 else 2)
    assert first.effect == sqnr(2 * abs(x[seen]), 2 * a[seen])


def test_repeats_that_fill_a_batch_do_not_count():
    x = np.random.default_rng(0).normal(size=(5, 8))
    found = quantir.compare(*two_layers(), x, abs(x).argmax(1), **QUICK)
    assert (found.samples, found.top1.float) == (5, 1)
    assert found.sqnr == pytest.approx(quantir.compare(*two_layers(batch=1), x, **QUICK).sqnr)


@pytest.mark.parametrize("factor", [0.5, 4])
def test_a_spoiled_layer_ranks_first(digits, factor):
    model, int8 = digits
    for index in range(len(products(int8))):
        broken, name = spoiled(int8, index, factor)
        found = quantir.compare(model, broken, iter(SAMPLES), **QUICK)
        assert [layer.name for layer in found.worst] == [name]


def test_the_config_lines_mend_the_fault(digits):
    model, int8 = digits
    name = spoiled(int8, 1, 1)[1]
    config = quantir.QConfig(layers={name: {"nbit_weight": 2}}, warn_sqnr=-math.inf)
    before = quantir.compare(model, quantir.quantize(model, SAMPLES, config), SAMPLES, **QUICK)
    mended = quantir.quantize(model, SAMPLES, config.replace(**tomllib.loads(before.config)))
    assert before.worst[0].name == name
    assert quantir.compare(model, mended, SAMPLES, **QUICK).sqnr > before.sqnr + 10


def test_layers_without_scales_between_them_count_as_one(digits):
    shifted = quantir.quantize(digits[0], SAMPLES, "relay")
    layers = quantir.compare(digits[0], shifted, SAMPLES[:2], **QUICK).layers
    names = {name for layer in layers for name in (layer.name, *layer.merged)}
    assert names >= {spoiled(digits[1], index, 1)[1] for index in range(4)}
    assert not any("reshape" in layer.op for layer in layers)


def test_the_models_are_left_as_they_were(digits):
    texts = list(map(print_text, digits))
    quantir.compare(*digits, SAMPLES, **QUICK)
    assert list(map(print_text, digits)) == texts


def test_a_model_against_itself(digits):
    found = quantir.compare(digits[0], digits[0], SAMPLES, **QUICK)
    assert found.sqnr > 100
    assert found.worst == []


@pytest.mark.parametrize("case", ["attention_mask_inf", "attention_mask_lowest", "odd_names", "tied_embedding"])
def test_masks_and_odd_inputs_spoil_no_figure(case, tmp_path):
    model, data = quantir.load(HARD / f"{case}.relay"), HARD / f"{case}.calib.npz"
    found = quantir.compare(model, quantir.quantize(model, data), data, layer_samples=8, **QUICK)
    assert min(found.sqnr, *(layer.own for layer in found.layers)) > 20
    assert json.loads(found.to_json())["sqnr"] == found.sqnr
    found.write_html(tmp_path / "page.html")
    assert not re.search(r"\b(nan|inf)\b", (tmp_path / "page.html").read_text())


def test_names_stay_text_and_the_page_needs_nothing(tmp_path):
    name = "</title></pre><script>alert(1)</script> $x^$ {{ 1 }} 输入 ' onload='"
    found = quantir.compare(*two_layers(name), np.ones((4, 8)) * 3, **QUICK)
    found.write_html(tmp_path / "page.html", title=name)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed((tmp_path / "page.html").read_text())
    assert texts.count(name) >= 4
    assert [tag for tag, _ in tags].count("script") == 1
    attributes = [attribute for _, attributes in tags for attribute in attributes]
    assert all(value.startswith(("#", "data:")) for key, value in attributes if key.endswith(("href", "src")))
    assert not any(key.startswith("on") for key, _ in attributes)
    assert name in tomllib.loads(found.config)["layers"]


@pytest.mark.parametrize(
    ("labels", "message"), [(np.zeros(5), "5 labels for 12 samples"), (["cat"] * 12, "must be class numbers")]
)
def test_bad_labels(digits, labels, message):
    with pytest.raises(QuantirError, match=message):
        quantir.compare(*digits, SAMPLES, labels, **QUICK)


def test_unrelated_models(digits):
    with pytest.raises(QuantirError, match="only the float model has input 'data'"):
        quantir.compare(digits[0], two_layers()[1], SAMPLES)


@pytest.mark.parametrize(
    ("exact", "found", "expected"),
    [
        ([1, -np.inf], [1.1, -np.inf], 20),
        ([1, -3e38], [1.1, -np.inf], 20),
        ([1e-30, 0], [1.1e-30, 0], 20),
        ([1e25, 0], [1.1e25, 0], 20),
        ([1, -np.inf], [1, -5], -math.inf),
        ([1, 2], [1, np.nan], -math.inf),
        ([0, 0], [0, 0], math.inf),
    ],
)
def test_noise_of_extreme_values(exact, found, expected):
    noise = Noise()
    noise.add(np.float32(exact), np.float32(found))
    assert noise.sqnr == pytest.approx(expected, abs=1e-3)


def test_a_histogram_merges_arrays_of_other_ranges():
    parts, spread = [np.linspace(0, top, 6400, dtype="float32") for top in (1, 64)], Spread()
    for part in parts:
        spread.add(part)
    np.testing.assert_allclose(spread.histogram().counts, np.histogram(parts, 64)[0], atol=15)
