"""Properties that hold for any model. QUANTIR_SEEDS=8 tries eight times as many."""

import os

import numpy as np
import pytest
from support.random_graphs import random_model
from xdsl.context import Context

from quantir.dialects import graph
from quantir.dialects.text import parse_text, print_text
from quantir.passes.canonicalize_softmax import CanonicalizeSoftmax
from quantir.passes.execution import Runner
from quantir.passes.simplify import Simplify


def seeds(count):
    return pytest.mark.parametrize("seed", range(count * int(os.environ.get("QUANTIR_SEEDS", 1))))


def assert_close(found, expected, step=""):
    for mine, theirs in zip(found, expected, strict=True):
        assert np.isfinite(theirs).all()
        np.testing.assert_allclose(mine, theirs, 0, 1e-4 * max(np.abs(theirs).max(), 1), err_msg=step, strict=True)


@seeds(10)
def test_print_and_parse_is_the_identity(seed):
    module, _ = random_model(seed, quantized=seed % 2, dynamic=seed % 3 == 0)
    parsed = parse_text(print_text(module))
    assert parsed.is_structurally_equivalent(module)
    assert print_text(parsed) == print_text(module)


@seeds(30)
def test_each_float_pass_keeps_results(seed):
    module, inputs = random_model(seed, dynamic=seed % 3 == 0)
    expected = Runner(module, "reference")(inputs)
    for step in [*Simplify().passes(), CanonicalizeSoftmax()]:
        step.apply(Context(), module)
        graph.verify(module)
        assert_close(Runner(module, "reference")(inputs), expected, step.name)


@seeds(10)
def test_simplify_keeps_the_bits_of_a_quantized_model(seed):
    module, inputs = random_model(seed, quantized=True, dynamic=seed % 3 == 0)
    expected = Runner(module, "reference")(inputs)
    Simplify().apply(Context(), module)
    np.testing.assert_equal(Runner(module, "reference")(inputs), expected)


@seeds(2)
def test_backends_agree_on_float_models(seed):
    module, inputs = random_model(seed, dynamic=seed % 3 == 0)
    assert_close(Runner(module, "native")(inputs), Runner(module, "reference")(inputs))


@seeds(2)
def test_backends_give_the_same_bits_on_quantized_models(seed):
    module, inputs = random_model(seed, quantized=True, dynamic=seed % 3 == 0)
    np.testing.assert_equal(Runner(module, "native")(inputs), Runner(module, "reference")(inputs))
