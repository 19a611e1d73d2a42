import tracemalloc

import numpy as np
import pytest
from support.quantizing import DIGITS, encoder, linear, model, normal, ops, run, score, sentences

import quantir
from quantir import QConfig, QuantirError, Statistics
from quantir.dialects import nn
from quantir.dialects.nn.build import array_of
from quantir.passes.quantizer.calibration.covariance import Covariance, sample_vectors
from quantir.passes.quantizer.calibration.histogram import Histogram

MODES = ["minmax", "percentile", "mse", "kl_divergence"]
SAMPLES = np.load(DIGITS / "calibration.npz")["data"]


def layer(rows=1):
    return model(lambda _, x: linear(x, normal(8, 512)), x=(rows, 512))


def input_scale(data, rows=1, **options):
    quantized = quantir.quantize(
        layer(rows), data, QConfig(equalize=False, token_scales=False, warn_sqnr=-99, **options)
    )
    return array_of(ops(quantized, "quant.quantize")[0].scale).item()


@pytest.mark.parametrize("mode", MODES)
def test_one_shot_generator(mode):
    data = normal(100, 512) ** 3
    assert input_scale((row[None] for row in data), calibrate_mode=mode) == input_scale(data, calibrate_mode=mode)


def test_percentile_and_least_squares_against_numpy():
    data = np.abs(normal(200, 512)) * np.linspace(0.01, 1, 200, dtype=np.float32)[:, None]
    assert input_scale(data, calibrate_mode="minmax") == pytest.approx(data.max() / 255)
    found = input_scale(data, calibrate_mode="percentile", percentile=0.999)
    assert found == pytest.approx(np.quantile(data, 0.999) / 255, rel=2e-3)

    def error(scale):
        return np.square(np.rint(data / scale).clip(0, 15) * scale - data).mean()

    best = min(map(error, np.linspace(0.05, 0.3, 50)))
    assert error(input_scale(data, calibrate_mode="mse", nbit_input=4)) < 1.02 * best


def test_histogram_widens_and_merges_exactly():
    small, large = normal(40_000) / 100, np.maximum(normal(50_000) * 30, 0)
    first, second = Histogram(), Histogram()
    first.add(small, np.abs(small).max())
    second.add(large, large.max())
    first.merge(second)
    both = np.concatenate([small, large]).astype(np.float64)
    assert first.zeros == (both == 0).sum()
    assert np.abs(first.counts - np.histogram(both[both != 0], first.edges)[0]).sum() < 100


def test_covariance_against_numpy():
    vectors = normal(2, 700, 400) + 50
    parts = [Covariance(), Covariance()]
    for index, chunk in enumerate(np.split(vectors, 7, 1)):
        parts[index > 3].add(chunk)
    for part in parts:
        part.flush()
    parts[0].merge(parts[1])
    np.testing.assert_allclose(parts[0].matrix()[1] / 700, np.cov(vectors[1].T, bias=True), atol=1e-3)


def test_sampled_patches_give_the_convolution():
    x, weight = normal(1, 4, 6, 5), normal(2, 2, 3, 2)
    module = model(lambda _, x: nn.ConvOp(x, weight, groups=2, strides=(2, 1), padding=(1, 0, 1, 2)), x=x.shape)
    window = ops(module, "nn.conv")[0].window((3, 2))
    vectors = sample_vectors(np.moveaxis(x, 1, -1), window, 2, np.random.default_rng(0))
    found = np.einsum("gnk,gk->gn", vectors, np.moveaxis(weight, 1, -1).reshape(2, -1))
    np.testing.assert_allclose(np.sort(found), np.sort(run(module, x).reshape(2, -1)), atol=1e-5)


def test_memory_does_not_grow():
    def peak(count):
        tracemalloc.start()
        quantir.quantize(layer(32), (normal(32, 512, seed=i) for i in range(count)), QConfig(calibrate_mode="mse"))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)
    assert peak(200) < 1.1 * peak(20)


def test_filler_samples_do_not_count():
    statistics = quantir.calibrate(layer(4), normal(5, 512))
    np.testing.assert_allclose(statistics.tensors["0"].mean, normal(5, 512).mean(0), atol=1e-6)


def test_padding_tokens_do_not_count():
    data = sentences(8)
    assert {
        summary.count for summary in quantir.calibrate(encoder(), data).tensors.values() if summary.low.size == 64
    } == {data["mask"].sum()}


@pytest.mark.parametrize("preset", ["default", "fast", "integer-only"])
def test_saved_and_merged(preset, tmp_path):
    module = quantir.load(DIGITS / "digits.relay")
    for name, part in (("a", SAMPLES[:20]), ("b", SAMPLES[20:48])):
        quantir.calibrate(module, part).save(tmp_path / name)
    merged = Statistics.load(tmp_path / "a").merge(Statistics.load(tmp_path / "b"))
    assert merged.samples == 48
    config = QConfig(preset, do_simulation=True)
    direct, reused = (quantir.quantize(module, source, config) for source in (SAMPLES[:48], merged))
    for first, second in zip(*(ops(m, "quant.simulated_quantize") for m in (direct, reused)), strict=True):
        np.testing.assert_allclose(array_of(first.mapping[0]), array_of(second.mapping[0]), rtol=1e-4)
    assert score(module, quantir.quantize(module, merged, preset), SAMPLES[60:61]) > 30


def test_wrong_statistics(tmp_path):
    statistics = quantir.calibrate(layer(), normal(4, 512))
    other = model(lambda _, x: linear(x, normal(8, 512, seed=1)), x=(1, 512))
    with pytest.raises(QuantirError, match="another model, or of other weights"):
        quantir.quantize(other, statistics)
    with pytest.raises(QuantirError, match="different models"):
        statistics.merge(quantir.calibrate(other, normal(4, 512)))
    statistics.save(path := tmp_path / "cut")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(QuantirError, match="cut: this is no whole file of statistics"):
        Statistics.load(path)
