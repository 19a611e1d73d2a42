import operator

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantir.dialects import dims
from quantir.dialects.dims import parse_dim, substitute, symbol

N, H = symbol("n"), symbol("h")
FUNCTIONS = [(operator.add,) * 2, (operator.sub,) * 2, (operator.mul,) * 2, (dims.minimum, min), (dims.maximum, max)]


@st.composite
def expressions(draw, sizes, depth=3):
    """An expression, and its value in plain integers."""
    kind = draw(st.integers(0, 3)) if depth else 0
    if kind == 0:
        leaf = draw(st.sampled_from(["n", "h", -3, 1, 2, 8]))
        return (symbol(leaf), sizes[leaf]) if leaf in sizes else (leaf, leaf)
    left, left_value = draw(expressions(sizes, depth - 1))
    if kind == 1:
        divisor = draw(st.sampled_from([2, 3, 4, -2, N, H + 1]))
        return left // divisor, left_value // substitute(divisor, sizes)
    right, right_value = draw(expressions(sizes, depth - 1))
    symbolic, plain = draw(st.sampled_from(FUNCTIONS))
    return symbolic(left, right), plain(left_value, right_value)


@given(st.data(), st.integers(1, 40), st.integers(1, 40))
def test_normal_form_and_text_keep_the_value(data, n, h):
    for _ in range(10):
        expression, value = data.draw(expressions({"n": n, "h": h}))
        assert substitute(expression, {"n": n, "h": h}) == value
        assert substitute(parse_dim(str(expression)), {"n": n, "h": h}) == value


def test_sizes_reached_by_different_routes_are_equal():
    assert ((H + 1) // 2 + 1) // 2 == (H + 3) // 4
    assert N * (H // 2 + 1) * 6 // (3 * (H // 2 + 1)) == 2 * N
    assert dims.minimum(H + 1, 2) == 2


@pytest.mark.parametrize("text", ["__import__('os')", "n ** 2", "1.5", "n //", "n // 0", ""])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="no dimension"):
        parse_dim(text)
