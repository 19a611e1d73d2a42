import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from xdsl.context import Context

from quantir.backends import reference
from quantir.dialects import graph, nn
from quantir.dialects.nn import build
from quantir.dialects.tensors import tensor_type
from quantir.passes.canonicalize_softmax import CanonicalizeSoftmax

SHAPES = st.lists(st.sampled_from([1, 1, 2, 3, 4]), min_size=1, max_size=5)


def draw_views(data, x):
    for _ in range(data.draw(st.integers(0, 3))):
        shape = list(build.shape_of(x))
        order = data.draw(st.permutations(range(len(shape))))
        cut = data.draw(st.integers(0, len(shape)))
        shapes = (
            [shape[axis] for axis in order],
            [*shape[:cut], math.prod(shape[cut:])],
            [math.prod(shape[:cut]), *shape[cut:]],
        )
        choice = data.draw(st.integers(0, 3))
        x = (nn.ReshapeOp(x, shape=shapes[choice]) if choice < 3 else nn.TransposeOp(x, axes=order)).result
    return x


def draw_axis(data, x):
    return data.draw(st.integers(0, len(build.shape_of(x)) - 1))


def canonicalize_and_compare(builder, outputs, shape):
    """Returns whether an `nn.softmax` reads the input afterwards."""
    module = builder.finish(outputs)
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32) * 3
    expected = reference.run(graph.main(module), [x])
    CanonicalizeSoftmax().apply(Context(), module)
    graph.verify(module)
    for actual, wanted in zip(reference.run(graph.main(module), [x]), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5, strict=True)
    return any(isinstance(user, nn.SoftmaxOp) for user in graph.users(graph.main(module).args[0]))


@settings(max_examples=500)
@given(SHAPES, st.data())
def test_views_around_a_softmax_keep_their_result(shape, data):
    builder = graph.ModelBuilder()
    view = draw_views(data, builder.input("x", tensor_type(shape, "float32")))
    softmax = nn.SoftmaxOp(view, axis=draw_axis(data, view)).result
    canonicalize_and_compare(builder, [draw_views(data, softmax) for _ in range(data.draw(st.integers(1, 2)))], shape)


@settings(max_examples=150)
@given(st.integers(1, 3), st.data())
def test_only_a_true_softmax_is_recognised(rank, data):
    """In a cube, a reduction broadcasts back along any axis, right or wrong."""
    builder, shape = graph.ModelBuilder(), [3] * rank
    x = builder.input("x", tensor_type(shape, "float32"))
    axes, keeps = [draw_axis(data, x) for _ in range(2)], [data.draw(st.booleans()) for _ in range(2)]
    weights = nn.ExpOp(nn.SubOp(x, build.reduce(x, "max", axes[:1], keeps[0])))
    recognised = canonicalize_and_compare(
        builder, [nn.DivOp(weights, build.reduce(weights, "sum", axes[1:], keeps[1]))], shape
    )
    assert recognised == (axes[0] == axes[1] and (all(keeps) or axes[0] == 0))
