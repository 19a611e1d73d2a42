"""Relay programs for tests, and the corpus' rule for when an output matches."""

import re

import numpy as np

import quantir
from quantir.api.loading import parse


def program(body, **inputs):
    """A module whose parameters have the types of `inputs`."""
    types = (f"%{name}: Tensor[({', '.join(map(str, x.shape))}), {x.dtype}]" for name, x in inputs.items())
    return parse(f"def @main({', '.join(types)}) {{\n{body}\n}}", "test.relay")


def run(module, inputs, backend="reference"):
    return quantir.compile(module, backend=backend)(inputs)


def evaluate(body, **inputs):
    outputs = run(program(body, **inputs), inputs)
    return outputs[0] if len(outputs) == 1 else outputs


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def integers(dtype, *shape):
    whole = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(whole.min, whole.max, shape, dtype, endpoint=True)


def case_inputs(path):
    stored = path.with_name(path.name.split(".")[0] + ".in.npz")
    return dict(np.load(stored))


def assert_matches(actual, expected, tolerance=1e-4, may_round=False):
    """Floats match within `tolerance` of the largest. Integers match exactly, or if `may_round` nearly all do."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind == "f":
        peak = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * peak)
    elif may_round:
        error = np.abs(actual.astype(np.int64) - expected)
        assert error.max(initial=0) <= 1
        assert np.count_nonzero(error) <= 1 if error.size < 50 else np.count_nonzero(error) < 0.02 * error.size
    else:
        np.testing.assert_array_equal(actual, expected)


def check_case(path, backend, **options):
    """Run a corpus case against the outputs that TVM gave."""
    outputs = run(quantir.load(path), case_inputs(path), backend)
    expected = np.load(path.with_name(path.name.split(".")[0] + ".out.npz"))
    assert len(outputs) == sum(bool(re.fullmatch(r"out\d+", name)) for name in expected)
    for index, output in enumerate(outputs):
        assert_matches(output, expected[f"out{index}"], **options)
