"""AVX2 sums bytes in 16 bits wherever it finds that safe. These inputs lie right at the edge of it."""

import numpy as np
import pytest
from support.native import ISAS, check

from quantir.dialects import quant

pytestmark = pytest.mark.skipif("avx2" not in ISAS, reason="needs AVX2")


@pytest.mark.parametrize("centre", [0, 100])
@pytest.mark.parametrize("channels", [128, 100, 104, 111])
def test_activations_that_point_the_way_of_the_weights(centre, channels):
    """Then a sum is as large as the product of their lengths. One block a row grows from safe to too large."""
    rng = np.random.default_rng(channels)
    pattern = rng.integers(40, 70, channels) * (rng.choice([-1, 1], channels) if centre else 1)
    weights = np.outer(rng.choice([-1, 1], 50), pattern).astype(np.int8)
    x = np.full((4000, channels), centre, np.float64)
    for row, gain in zip(x[::20], np.linspace(0.9, 1.6, 200), strict=True):
        first = 16 * rng.integers(-(-channels // 16))
        block = pattern[first : first + 16]
        row[first : first + 16] += block * gain * np.sqrt(16 / len(block))
    x = x.clip(0, 255).astype(np.uint8)
    check(lambda x: quant.QMatmulOp(x, weights, np.int32(0), transpose_rhs=True), x, isa="avx2")


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_small_and_large_bands(seed):
    rng = np.random.default_rng(seed)
    channels, outputs, side = rng.integers(16, 120), rng.integers(40, 90), rng.integers(1, 4)
    shape = (4, rng.integers(3, 14), rng.integers(3, 14), channels)
    centres = np.array([0, 10, 128, 250]).reshape(4, 1, 1, 1)
    x = (centres + rng.standard_t(3, shape) * rng.uniform(5, 50)).clip(0, 255).astype(np.uint8)
    weights = (rng.standard_t(4, (outputs, channels, side, side)) * 40).clip(-128, 127).astype(np.int8)
    params = {"strides": rng.integers(1, 3, 2).tolist(), "padding": rng.integers(0, side, 4).tolist()}
    check(lambda x: quant.QConvOp(x, weights, np.int32(7), channels_last=True, **params), x, isa="avx2")
