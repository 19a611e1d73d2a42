import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from quantir.dialects import graph, nn
from quantir.dialects.names import input_names, names_of, output_names
from quantir.dialects.nn.build import array_of
from quantir.dialects.tensors import ELEMENT_TYPES, tensor_type
from quantir.dialects.text import parse_text, print_text


def read_back(module, generic):
    text = print_text(module, generic=generic)
    parsed = parse_text(text)
    assert print_text(parsed, generic=generic) == text
    return graph.main(parsed)


def assert_survives(array, generic=False):
    parsed = array_of(graph.outputs(read_back(graph.ModelBuilder().finish([array]), generic))[0])
    assert (parsed.dtype, parsed.shape, parsed.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize("values", [[-np.inf], [np.nan, 1], [0.0, -0.0], [-0.0], [16777216.0, 1e9, 1e-45], []])
def test_awkward_floats_survive(values, generic):
    assert_survives(np.array(values, np.float32), generic)


@given(st.data(), st.sampled_from(list(ELEMENT_TYPES)), arrays.array_shapes(min_dims=0, min_side=0, max_side=5))
def test_any_bits_survive(data, dtype, shape):
    bits = data.draw(arrays.arrays(bool if dtype.kind == "b" else f"u{dtype.itemsize}", shape))
    assert_survives(bits.view(dtype))


def test_mlirs_bit_patterns_are_read_as_floats():
    module = parse_text("""
        func.func @main() -> tensor<2xf32> {
          %0 = arith.constant dense<0xFF800000> : tensor<2xf32>
          func.return %0 : tensor<2xf32>
        }""")
    assert array_of(graph.outputs(graph.main(module))[0]).tolist() == [-np.inf, -np.inf]


NAMES = st.sampled_from(["input:0", "输入", "conv", "conv_1", "conv_1_2", "0", 'a"b\\', "a\nb"]) | st.text(min_size=1)


@given(st.lists(NAMES, min_size=1, max_size=5, unique=True), st.booleans())
def test_any_names_survive(names, generic):
    builder = graph.ModelBuilder()
    inputs = [builder.input(name, tensor_type([1], "f")) for name in names]
    function = read_back(builder.finish([builder.define(nn.ConcatOp(*inputs, axis=0), names)], names[:1]), generic)
    assert input_names(function) == names_of(graph.outputs(function)[0]) == names
    assert output_names(function) == names[:1]


@given(st.floats(), st.floats(width=32), st.booleans())
def test_real_parameters_survive(low, high, generic):
    builder = graph.ModelBuilder()
    module = builder.finish([nn.ClipOp(builder.input("x", tensor_type([1], "f")), min=low, max=high)])
    clip = graph.outputs(read_back(module, generic))[0].owner
    assert (repr(clip.min), repr(clip.max)) == (repr(low), repr(high))
