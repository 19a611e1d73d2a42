import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.context import Context

import quantir
from quantir.backends import reference
from quantir.backends.native.isa import ISAS
from quantir.backends.native.program import Plan
from quantir.backends.reference.softmax import NEGLIGIBLE_SUM, low_table, tables
from quantir.dialects import graph, quant
from quantir.dialects.tensors import tensor_type
from quantir.passes.cpu_lower import CpuLower

BOUND = 0.55


def model(x, mask=None, **options):
    builder = graph.ModelBuilder()
    inputs = {name: array for name, array in {"x": x, "mask": mask}.items() if array is not None}
    operands = [builder.input(name, tensor_type(array.shape, array.dtype)) for name, array in inputs.items()]
    op = quant.QSoftmaxOp(*operands, **{"axis": x.ndim - 1, "dtype": "uint8", "zero_point": 0} | options)
    return builder.finish([op]), op, inputs


def worst_error(x, mask=None, **options):
    _, op, inputs = model(x, mask, **options)
    kept = np.broadcast_to(True if mask is None else mask, x.shape)
    top = x.max(op.axis, keepdims=True, initial=np.iinfo(x.dtype).min, where=kept)
    weights = np.exp(np.minimum(x.astype(np.float64) - top, 0) * op.input_scale) * kept
    steps = weights / np.maximum(weights.sum(op.axis, keepdims=True), 1) / op.scale + op.zero_point
    return np.abs(reference.evaluate(op, list(inputs.values())) - np.clip(steps, *op.bounds)).max()


def rows_of(length, dtype, seed):
    """Uniform, tied, one-hot, bell-shaped, and one maximum above a plateau."""
    random = np.random.default_rng(seed)
    rows = [random.integers(0, 256, length), np.full(length, 77), np.zeros(length), random.normal(128, 12, length)]
    rows += [np.full(length, level) for level in random.integers(0, 255, 3)]
    for row in rows[2:]:
        row[random.integers(length)] = 255
    return (np.clip(rows, 0, 255).astype(int) + np.iinfo(dtype).min).astype(dtype)


def powers(low, high):
    return st.floats(np.log2(low), np.log2(high)).map(lambda exponent: 2.0**exponent)


BYTES = st.sampled_from(["int8", "uint8"])
LENGTHS = powers(1, 65536).map(round)


@settings(max_examples=200)
@given(
    LENGTHS,
    powers(1e-4, 16),
    powers(2**-16, 1 / 64),
    BYTES,
    BYTES,
    st.sampled_from([0, 0, 3, 128, 255]),
    st.integers(0, 99),
)
def test_within_the_bound(length, input_scale, scale, source, dtype, zero, seed):
    options = {"input_scale": input_scale, "scale": scale, "dtype": dtype, "zero_point": zero + np.iinfo(dtype).min}
    assert worst_error(rows_of(length, source, seed), **options) <= BOUND


@given(powers(1, 2000).map(round), powers(1e-30, 1e30), powers(1e-30, 1e30))
def test_any_positive_scales(length, input_scale, scale):
    assert worst_error(rows_of(length, "int8", 0), input_scale=input_scale, scale=scale) <= BOUND


@pytest.mark.parametrize("scale", [1 / 255, 1 / 256, 1 / 340, 1 / 1024, 2**-16])
def test_one_maximum_above_the_longest_plateau(scale):
    row = np.full((1, 65536), -128, np.int8)
    row[0, 1234] = 127
    assert max(worst_error(row, input_scale=s, scale=scale) for s in np.linspace(0.04, 0.09, 101)) <= BOUND


def test_the_low_table_is_as_precise_as_the_bound_needs():
    for input_scale in np.geomspace(1e-4, 2, 300):
        entries = 1 << tables(input_scale, 1 / 256, 65536).digit_bits
        spread = np.ptp(np.log(low_table(input_scale, entries)) + input_scale * np.arange(entries))
        assert spread + NEGLIGIBLE_SUM * (entries < 16) < 1.08e-4


def test_probability_one(backend):
    x = np.array([[-128], [127]], np.int8)
    for scale, expected in ((1 / 255, 255), (1 / 256, 255), (1 / 64, 64)):
        module, _, inputs = model(x, input_scale=0.1, scale=scale)
        assert (quantir.compile(module, backend)(inputs)[0] == expected).all()


def test_masked_positions_and_rows_are_exactly_zero(backend):
    x = rows_of(70, "int8", 1)
    mask = np.random.default_rng(0).random(x.shape) < 0.5
    mask[0] = False
    for scale in (1 / 256, 2**-20):
        options = {"input_scale": 0.03, "scale": scale, "dtype": "int8", "zero_point": -100}
        module, _, inputs = model(x, mask, **options)
        assert (quantir.compile(module, backend)(inputs)[0][~mask] == -100).all()
        assert worst_error(x, mask, **options) <= BOUND


CASES = [
    (1, 0.1, 1 / 256, {}),
    (10, 16.0, 1 / 100, {"zero_point": 255}),
    (32, 0.9, 1 / 300, {"zero_point": 200}),
    (197, 0.05, 1 / 256, {"dtype": "int8", "zero_point": -128}),
    (1024, 1e-4, 2**-16, {"dtype": "int8", "min": 3, "max": 100}),
    (1023, 0.2, 2**-14, {}),
    (65536, 0.06, 1 / 255, {}),
    (70001, 1e-4, 2**-22, {}),
]


@pytest.mark.parametrize("isa", ["best", "generic"])
@pytest.mark.parametrize(("length", "input_scale", "scale", "options"), CASES)
def test_both_backends_give_the_same_bits(monkeypatch, isa, length, input_scale, scale, options):
    if isa == "generic":
        monkeypatch.setenv("QUANTIR_ISA", isa)
    x = np.concatenate([rows_of(length, "uint8" if length % 2 else "int8", seed) for seed in range(6)])
    module, _, inputs = model(x, input_scale=input_scale, scale=scale, **options)
    np.testing.assert_array_equal(*(quantir.compile(module, name)(inputs)[0] for name in ("native", "reference")))


@pytest.mark.parametrize(("axis", "mask_shape"), [(0, None), (1, (40, 1)), (2, (3, 1, 37)), (2, (3, 40, 1))])
def test_any_axis_with_a_broadcast_mask(axis, mask_shape):
    random = np.random.default_rng(axis)
    x = random.integers(-128, 128, (3, 40, 37), np.int8)
    mask = mask_shape and random.random(mask_shape) < 0.7
    options = {"axis": axis, "input_scale": 0.02, "scale": 1 / 512}
    module, _, inputs = model(x, mask, **options)
    np.testing.assert_array_equal(*(quantir.compile(module, name)(inputs)[0] for name in ("native", "reference")))
    assert worst_error(x, mask, **options) <= BOUND


@pytest.mark.parametrize("name", ["avx512-vnni", "arm-dot"])
def test_the_kernel_compiles_for_other_cpus(name):
    x = rows_of(197, "int8", 0)
    module = model(x, x > 0, input_scale=0.3, scale=1 / 256)[0]
    CpuLower().apply(Context(), module)
    assert [type(step.call.kernel).__name__ for step in Plan.of(graph.main(module), 1, ISAS[name]).steps] == ["Softmax"]
