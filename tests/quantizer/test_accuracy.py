"""Each technique is worth something on the fault that it is for, on samples that it has not seen."""

import numpy as np
import pytest
from support.quantizing import DIGITS, encoder, float_ops, linear, model, normal, ops, run, score, sentences, sqnr

import quantir
from quantir import QConfig
from quantir.dialects import nn
from quantir.dialects.nn.build import array_of
from quantir.passes.quantizer.report import report

PLAIN = {
    "equalize": False,
    "widen_inputs": False,
    "token_scales": False,
    "round_weights": False,
    "correct_bias": False,
    "warn_sqnr": -99,
}


def gain(module, samples, option, **options):
    scores = [
        score(module, quantir.quantize(module, samples[32:], QConfig(**PLAIN | options | {option: on})), samples[:32])
        for on in (False, True)
    ]
    return scores[1] - scores[0]


def layer(weight):
    return model(lambda _, x: linear(x, weight), x=(32, weight.shape[1]))


def test_equalize():
    sizes = np.where(np.arange(64) % 16, 1, 50).astype(np.float32)
    assert gain(layer(normal(16, 64) / sizes), normal(512, 64) * sizes, "equalize") > 8


def test_parts_of_a_concatenation():
    def body(_, x):
        parts = nn.ConvOp(x, normal(4, 4, 1, 1)), nn.ConvOp(x, normal(4, 4, 1, 1, seed=1) / 100)
        sizes = np.repeat(np.float32([1, 100]), 4)[:, None, None]
        return nn.ConvOp(nn.ConcatOp(*parts, axis=1), normal(4, 8, 3, 3) * sizes)

    assert gain(model(body, x=(32, 4, 5, 5)), normal(96, 4, 5, 5), "equalize") > 10


def test_token_scales():
    samples = normal(512, 64)
    samples[100] *= 30
    assert gain(layer(normal(16, 64)), samples, "token_scales") > 15


def test_outlier_rows_of_an_embedding_are_exact():
    table, ids = normal(600, 32), np.int64([5, 599, 7])
    table[[5, 599], 0] = 100
    module = model(lambda _, ids: nn.TakeOp(table, ids, axis=0), ids=((3,), "int64"))
    quantized = quantir.quantize(module, ids)
    errors = np.abs(run(quantized, ids) - table[ids]).max(1)
    assert errors[:2].max() < 1e-5 < errors[2] < 0.02
    assert report(quantized).weight_bytes < table.nbytes / 3


def test_depthwise_channels_that_the_weights_magnify():
    sizes = np.float32([1, 1 / 40] * 4)[:, None, None]
    module = model(lambda _, x: nn.ConvOp(x, normal(8, 1, 3, 3) / sizes[:, None], groups=8), x=(32, 8, 5, 5))
    assert gain(module, normal(96, 8, 5, 5) * sizes, "equalize") > 15


def test_correct_bias():
    assert gain(layer(normal(16, 64)), normal(512, 64) + 5, "correct_bias", nbit_weight=5) > 10


@pytest.mark.parametrize("groups", [1, 2, 8])
def test_round_weights(groups):
    smooth = normal(160, 8, 6, 6) / 4 + normal(160, 8, 1, 1) + normal(160, 1, 1, 1)
    module = model(lambda _, x: nn.ConvOp(x, normal(16, 8 // groups, 3, 3), groups=groups), x=(32, 8, 6, 6))
    assert gain(module, smooth, "round_weights", nbit_weight=4) > 4


def test_round_weights_of_a_long_filter():
    smooth = normal(160, 9000) / 4 + normal(160, 1)
    assert gain(layer(normal(16, 9000)), smooth, "round_weights", nbit_weight=4) > 4


@pytest.mark.parametrize(("preset", "least"), [("default", 35), ("fast", 33), ("integer-only", 30)])
def test_transformer(preset, least, backend):
    quantized, inputs = quantir.quantize(encoder(), sentences(96), preset), sentences(4, seed=1)
    assert sqnr(run(encoder(), inputs), run(quantized, inputs, backend)) > least
    assert report(quantized).int8_share == 1
    assert (float_ops(quantized) == []) == (preset == "integer-only")


def test_digits_lose_one_sample_at_most():
    module, labels = quantir.load(DIGITS / "digits.relay"), np.load(DIGITS / "eval_labels.npy")
    images = np.load(DIGITS / "eval.npz")["data"]
    runners = quantir.compile(module), quantir.compile(quantir.quantize(module, DIGITS / "calibration.npz"))
    right = [np.sum([runner(x[None])[0].argmax() for x in images] == labels) for runner in runners]
    assert right[1] >= right[0] - 1


@pytest.mark.parametrize("target", ["onnx", "relay", "tosa", "ascend"])
def test_targets_have_one_static_scale_a_tensor(target):
    config = QConfig(target=target, do_simulation=True)
    simulated = quantir.quantize(encoder(), sentences(64), config)
    assert not ops(simulated, "quant.simulated_token_quantize")
    quantized = quantir.quantize(encoder(), sentences(64), config.replace(do_simulation=False))
    if target == "ascend":
        assert len(ops(quantized, "quant.ascend_matmul")) == 8
    else:
        assert all(not array_of(op.scale).ndim for op in ops(quantized, "quant.quantize"))
    assert score(encoder(), quantized, sentences(4, seed=1)) > 28


def test_search_keeps_only_the_bad_layer():
    layers = {"up": {"nbit_weight": 2}}
    quantized = quantir.quantize(encoder(), sentences(64), QConfig(layers=layers, target_sqnr=30))
    (kept,) = [layer for layer in report(quantized).layers if layer.precision != "int8"]
    assert (kept.name, kept.note[:25]) == ("up.weight", "target_sqnr = 30 needs it")
    assert score(encoder(), quantized, sentences(4, seed=1)) > 30
    assert report(quantir.quantize(encoder(), sentences(64), QConfig(target_sqnr=20))).int8_share == 1


def test_collapse_is_not_silent():
    with pytest.warns(UserWarning, match="output 'out0' has an SQNR of only"):
        quantir.quantize(encoder(), sentences(8), QConfig(nbit_weight=2, round_weights=False))


@pytest.mark.parametrize("preset", ["default", "relay"])
def test_simulation_is_what_is_realized(preset):
    module, inputs = encoder(), sentences(4, seed=1)
    config = QConfig(preset, calibrate_mode="minmax")
    simulated, realized = (
        quantir.quantize(module, sentences(32), config.replace(do_simulation=on)) for on in (True, False)
    )
    assert not ops(simulated, "quant.qmatmul")
    assert score(simulated, realized, inputs) > score(module, realized, inputs) + 2


@pytest.mark.parametrize("options", [{}, {"integer_only": True}, {"target": "ascend"}])
def test_attention_keeps_many_small_weights(options):
    """Each of 599 keys weighs under half a step beside the first, and together they weigh nearly as much."""

    def samples(seed):
        value = normal(8, 600, 8, seed=seed) / 8 + np.float32(1)
        value[:, 0] = -1
        return {"query": normal(8, 4, 8, seed=seed) / 4, "key": normal(8, 600, 8, seed=seed + 9) / 4, "value": value}

    mask = np.where(np.arange(600) == 0, 0, -np.log(800)).astype(np.float32).reshape(1, 1, 1, -1)
    module = model(
        lambda _, *x: nn.AttentionOp(*x, mask, heads=1, scale=0.3), query=(8, 4, 8), key=(8, 600, 8), value=(8, 600, 8)
    )
    found = run(quantir.quantize(module, samples(0), QConfig(warn_sqnr=0, **options)), samples(1))
    assert np.abs(found - run(module, samples(1))).max() < 0.1
