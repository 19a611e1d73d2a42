import numpy as np
import pytest
from support.native import ISAS, bell_weights, check, random

from quantir.dialects import nn, quant
from quantir.dialects.nn import build
from quantir.frontends.lowering.norms import group_norm

every_isa = pytest.mark.parametrize("isa", ISAS)

# input shape, weight shape, parameters
CONVS = {
    "stem": ((1, 3, 23, 21), (24, 3, 7, 7), {"strides": [2, 2], "padding": [3, 3, 3, 3]}),
    "pointwise": ((3, 20, 5, 7), (37, 20, 1, 1), {}),
    "strided pointwise": ((2, 8, 9, 9), (16, 8, 1, 1), {"strides": [2, 2]}),
    "dilated": ((1, 6, 11, 9), (9, 6, 3, 2), {"dilations": [2, 3], "padding": [0, 2, 1, 0]}),
    "grouped": ((1, 12, 6, 6), (60, 4, 3, 3), {"groups": 3, "padding": [1, 1, 1, 1]}),
    "depth multiplier": ((1, 6, 6, 6), (12, 1, 3, 3), {"groups": 6}),
    "depthwise": ((2, 40, 9, 13), (40, 1, 3, 3), {"groups": 40, "padding": [1, 1, 1, 1]}),
    "strided depthwise": ((1, 21, 12, 11), (21, 1, 5, 5), {"groups": 21, "strides": [2, 2], "padding": [2, 2, 2, 2]}),
    "one axis": ((2, 5, 17), (7, 5, 4), {"strides": [2], "padding": [1, 3]}),
    "depthwise on one axis": ((2, 20, 31), (20, 1, 7), {"groups": 20, "dilations": [2], "padding": [6, 5]}),
    "three axes": (
        (2, 6, 7, 5, 6),
        (10, 3, 3, 2, 3),
        {"groups": 2, "strides": [2, 1, 2], "dilations": [2, 1, 1], "padding": [1, 0, 1, 2, 1, 0]},
    ),
    "depthwise on three axes": ((1, 8, 4, 5, 5), (8, 1, 2, 3, 3), {"groups": 8}),
}


@every_isa
@pytest.mark.parametrize("case", CONVS)
def test_integer_conv_gives_the_reference_bits(isa, case):
    shape, kernel, params = CONVS[case]
    seed = list(CONVS).index(case)
    dtype = ["uint8", "int8"][seed % 2]
    zero_point = random(seed, shape[1:2] if seed % 3 == 2 else (), dtype)
    bias = random(seed, kernel[:1], "int16").astype(np.int32)
    check(
        lambda x: quant.QConvOp(x, bell_weights(1, kernel), zero_point, bias, **params),
        random(0, shape, dtype),
        isa=isa,
    )


@pytest.mark.parametrize("case", CONVS)
@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_wider_conv(case, dtype):
    shape, kernel, params = CONVS[case]
    x = random(0, shape, dtype)
    if dtype == "float32":
        check(
            lambda x: nn.ConvOp(x, random(1, kernel, dtype), random(2, kernel[:1], dtype), **params), x, tolerance=1e-5
        )
    else:
        check(lambda x: quant.QConvOp(x, bell_weights(1, kernel), np.int32(-77), **params), x)


@every_isa
@pytest.mark.parametrize("weights", ["bell", "uniform", "lowest"])
def test_the_largest_products_do_not_saturate(isa, weights):
    shape = (33, 256)
    w = {"bell": bell_weights(0, shape), "uniform": random(0, shape, "int8"), "lowest": np.full(shape, -128, np.int8)}[
        weights
    ]
    x = np.full((7, 256), 255, np.uint8)
    x[3] = 0
    check(lambda x: quant.QMatmulOp(x, w, np.int32(0), transpose_rhs=True), x, isa=isa)


@pytest.mark.parametrize("large", [0.03, 0.3, 1])
@pytest.mark.parametrize(
    "params", [{"strides": [2, 2], "padding": [1, 1, 1, 1]}, {"dilations": [1, 2]}, {"strides": [3, 1]}]
)
def test_any_share_of_large_activations(large, params):
    shape = (2, 9, 9, 37 if "padding" in params else 20)
    x = np.where(random(0, shape, "uint8") < 256 * large, random(1, shape, "uint8") | 129, 33).astype(np.uint8)
    w = random(2, (20, shape[3], 3, 3), "int8")
    check(lambda x: quant.QConvOp(x, w, np.int32(3), channels_last=True, **params), x)


@every_isa
@pytest.mark.parametrize(("size", "channels", "outputs"), [((30, 31), 67, 72), ((6, 5), 256, 256)])
def test_three_by_three_is_exact(isa, size, channels, outputs):
    x, w = random(0, (2, channels, *size), "uint8"), bell_weights(1, (outputs, channels, 3, 3))
    x[0, :, ::2] = 255
    check(lambda x: quant.QConvOp(x, w, np.int32(9), padding=[1, 1, 1, 1]), x, isa=isa)


@pytest.mark.parametrize("side", [2, 4])
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_each_winograd_form(monkeypatch, side, dtype):
    monkeypatch.setattr("quantir.backends.native.kernels.winograd.best_side", lambda group, layer: side)
    x, w = random(0, (2, 19, 9, 10), dtype), random(1, (21, 19, 3, 3), dtype)
    if dtype == "int8":
        kernels = check(lambda x: quant.QConvOp(x, w, np.int32(-3), padding=[1, 0, 2, 1]), x)
    else:
        kernels = check(lambda x: nn.ConvOp(x, w, padding=[1, 0, 2, 1]), x, tolerance=2e-5)
    assert "Winograd" in kernels


def test_winograd_is_refused_where_its_sums_would_not_divide_out():
    x, w = np.full((1, 256, 16, 16), 255, np.uint8), np.full((32, 256, 3, 3), 127, np.int8)
    check(lambda x: quant.QConvOp(x, w, np.int32(0), padding=[1, 1, 1, 1]), x)


@pytest.mark.parametrize(
    "params",
    [
        {"strides": [2, 2]},
        {"strides": [2, 3], "padding": [1, 0, 1, 2], "output_padding": [1, 2], "groups": 2},
        {"dilations": [2, 1], "padding": [3, 0, 0, 1]},
    ],
)
def test_transposed_conv(params):
    w, bias = bell_weights(1, (6, 8 // params.get("groups", 1), 3, 2)), np.arange(6, dtype=np.int32)
    check(lambda x: quant.QConvTransposeOp(x, w, np.int32(5), bias, **params), random(0, (2, 8, 5, 4), "uint8"))


@every_isa
@pytest.mark.parametrize("transpose_rhs", [False, True])
def test_product_of_two_inputs(isa, transpose_rhs):
    lhs = random(0, (2, 3, 11, 22), "int8" if transpose_rhs else "uint8")
    rhs = random(1, (3, 37, 22) if transpose_rhs else (3, 22, 37), "int8")
    check(lambda a, b: quant.QMatmulOp(a, b, np.int32(7), transpose_rhs=transpose_rhs), lhs, rhs, isa=isa)


def test_float_product_of_views_with_a_bias():
    def function(a, b, bias):
        return nn.MatmulOp(build.transpose(a, [1, 0, 2]), build.transpose(b, [1, 2, 0]), bias)

    inputs = random(0, (5, 2, 9), "f"), random(1, (19, 2, 9), "f"), random(2, (19,), "f")
    check(function, *inputs, tolerance=1e-5)


def test_a_zero_point_for_each_row():
    w = bell_weights(1, (18, 21))
    inputs = random(0, (2, 5, 21), "uint8"), random(2, (2, 5, 1), "uint8")
    check(lambda x, zero: quant.QMatmulOp(x, w, zero, transpose_rhs=True), *inputs)


def test_sums_past_int32():
    w, x = random(1, (40, 3), "int16"), random(0, (3, 40), "int16")
    check(lambda x: quant.QMatmulOp(x, w, np.int32(-5), dtype="int64"), x)


def attention_inputs(dtype):
    mask = np.where(random(3, (2, 1, 9, 21), bool), 0, -np.inf).astype(np.float32)
    mask[0, 0, 0], mask[0, 0, 1] = -np.inf, np.finfo(np.float32).min
    return random(0, (2, 9, 30), dtype), random(1, (2, 21, 30), dtype), random(2, (2, 21, 18), dtype), mask


@every_isa
def test_integer_attention_gives_the_reference_bits(isa):
    scale = np.array([1e-4, 3e-4, 1e-2], np.float32)
    check(lambda q, k, v, mask: quant.QAttentionOp(q, k, v, scale, mask, heads=3), *attention_inputs("int8"), isa=isa)


@every_isa
def test_integer_attention_over_many_keys(isa):
    inputs = [random(seed, (1, tokens, 16), "int8") for seed, tokens in enumerate((3, 213, 213))]
    check(lambda *x: quant.QAttentionOp(*x, np.array([1e-4], np.float32), heads=1), *inputs, isa=isa)


@pytest.mark.parametrize("shape, groups", [((2, 12, 50), 12), ((2, 12, 7, 9), 3), ((1, 12, 7, 9), 1)])
def test_a_group_norm_keeps_the_channels_last(shape, groups):
    def function(x):
        features = nn.ConvOp(x, random(1, (12, 12, *[2] * (len(shape) - 2)), "f"), np.full(12, 30, np.float32)).result
        return group_norm(features, None, None, groups, 1e-5)

    assert "Pool" in check(function, random(0, shape, "f"), tolerance=1e-5)


def test_a_conv_on_one_axis_has_an_epilogue():
    def function(x):
        return nn.ReluOp(nn.ConvOp(x, random(1, (16, 8, 3), "f"), channels_last=True))

    assert check(function, random(0, (2, 40, 8), "f"), tolerance=1e-5) == ["Conv"]


def test_float_attention():
    check(lambda *x: nn.AttentionOp(*x, heads=3, scale=0.3), *attention_inputs("float32"), tolerance=1e-5)
