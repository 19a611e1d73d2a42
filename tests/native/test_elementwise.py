import numpy as np
import pytest
from support.native import ISAS, check, model, random

from quantir import QuantirError
from quantir.dialects import nn, quant
from quantir.dialects.nn import build
from quantir.passes.execution import Runner

SPECIAL = np.array([0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.49999997, 1e-30, 3e9, -3e9, np.inf, -np.inf, np.nan], "f")
FLOATS = np.concatenate([SPECIAL, random(0, (47,), "f") * 40])


def test_exact_float_ops():
    def function(x, y):
        unary = [op(x) for op in (nn.AbsOp, nn.NegOp, nn.SignOp, nn.ReluOp, nn.FloorOp, nn.CeilOp, nn.SqrtOp)]
        binary = [nn.AddOp, nn.SubOp, nn.MulOp, nn.DivOp, nn.MaxOp, nn.MinOp, nn.LessOp, nn.EqualOp, nn.NotEqualOp]
        others = [
            nn.RoundOp(x, ties="even"),
            nn.RoundOp(x, ties="away"),
            nn.ClipOp(x, min=-1, max=6),
            nn.HardSwishOp(x),
        ]
        casts = [nn.CastOp(x, dtype=dtype) for dtype in ("int32", "uint8", "int64", "bool", "float16")]
        return [*unary, *(op(x, y) for op in binary), *others, *casts, nn.AddOp(nn.MulOp(x, y), x)]

    check(function, FLOATS, FLOATS[::-1].copy())


@pytest.mark.parametrize(
    "op",
    [
        nn.ExpOp,
        nn.ErfOp,
        nn.TanhOp,
        nn.SigmoidOp,
        nn.SiluOp,
        nn.SoftplusOp,
        nn.GeluOp,
        lambda x: nn.GeluOp(x, approximate=True),
    ],
)
def test_approximated_functions(op):
    check(op, np.linspace(-4, 4, 1001, dtype="f"), tolerance=1e-6)
    check(op, np.array([-1e30, -200, -90, -20, -1e-20, 0, 1e-5, 20, 88.5, np.nan], "f"), tolerance=1e-6)


def test_library_functions():
    def function(x):
        return [nn.PowOp(x, np.float32(2)), nn.PowOp(nn.AbsOp(x), x), nn.LogOp(x), nn.MathOp(x, function="atan")]

    check(function, random(0, (3, 21), "f"), tolerance=1e-6)


@pytest.mark.parametrize("last", [False, True])
def test_arg_reduce(last):
    x = np.round(random(0, (5, 40), "f"))
    x[1, 7] = x[1, 9] = np.nan
    check(lambda x: [nn.ArgReduceOp(x, kind=kind, axis=a, last=last) for kind, a in (("max", 1), ("min", 0))], x)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_integer_ops(dtype):
    x, y = random(0, (3, 37), dtype), random(1, (37,), dtype)
    x[0], y[:2] = np.iinfo(dtype).min, np.array([0, -1]).astype(dtype)
    ops = [nn.AddOp, nn.MulOp, nn.DivOp, nn.XorOp, nn.ShiftLeftOp, nn.ShiftRightOp, nn.GreaterEqualOp, nn.MinOp]
    ops += [nn.FloorDivOp, nn.ModOp, nn.RemOp]
    check(lambda x, y: [*(op(x, y) for op in ops), nn.SignOp(x), nn.WhereOp(nn.LessOp(x, y), x, y)], x, y)


@pytest.mark.parametrize("isa", ISAS)
def test_quantize(isa):
    def function(x):
        kinds = [("uint8", "even", True), ("int8", "away", False), ("int16", "even", False), ("int32", "away", False)]
        return [
            quant.QuantizeOp(x, np.float32(s), np.int32(3), dtype=d, ties=t, reciprocal=r)
            for d, t, r in kinds
            for s in (1, 0.3)
        ]

    check(function, FLOATS, isa=isa)


@pytest.mark.parametrize("arithmetic", ["float32", "fixed_point"])
@pytest.mark.parametrize("ties", ["even", "away", "up"])
def test_rescaling(arithmetic, ties):
    scales, one = np.array([0.5, 0.125, 0.0137, 1e-12, 3, 1e9], "f")[:, None], np.float32(1)
    rounding = {"arithmetic": arithmetic, "ties": ties}

    def function(x, y, wide):
        return [
            quant.RequantizeOp(x, scales, np.int32(0), one, np.int32(-7), dtype="int8", min=-100, **rounding),
            quant.RequantizeOp(wide, np.float32(2**-36), np.int32(0), one, np.int32(0), dtype="int16", **rounding),
            quant.QAddOp(
                x, scales, np.int32(0), y, np.float32(0.25), np.int32(9), one, np.int32(1), dtype="uint8", **rounding
            ),
            quant.DequantizeOp(y, scales, np.int32(200)),
        ]

    x = np.tile(np.arange(-150, 150, dtype=np.int32), (6, 1))
    check(function, x, random(0, x.shape, "uint8"), np.arange(-40, 40) * 2**35 + random(1, (80,), bool))


@pytest.mark.parametrize("axes", [[0], [1], [3], [1, 2], [0, 2], [2, 3], [0, 1, 2, 3]])
def test_reductions(axes):
    def function(x):
        return [build.reduce(x, kind, axes, kind == "max") for kind in ("sum", "mean", "max", "min")]

    check(function, random(0, (2, 5, 3, 45), "f"), tolerance=1e-5)
    check(function, random(0, (2, 5, 3, 45), "int16"))


@pytest.mark.parametrize("axis", [0, 2])
def test_softmax_and_layer_norm(axis):
    def function(x):
        norm = nn.LayerNormOp(x, random(1, (77,), "f"), random(2, (77,), "f"))
        return [nn.SoftmaxOp(x, axis=axis), nn.LogSoftmaxOp(x, axis=axis), norm]

    check(function, random(0, (5, 3, 77), "f") * 9 + 30, tolerance=1e-5)


def test_a_scale_for_each_row_is_one_kernel():
    def function(x):
        low, high = (build.reduce(x, kind, [-1], True) for kind in ("min", "max"))
        scale = quant.RangeScaleOp(low, high, steps=255)
        zero = quant.QuantizeOp(nn.NegOp(low), scale, np.int32(0), dtype="uint8", ties="even")
        return [quant.QuantizeOp(x, scale, zero, dtype="uint8", ties="even", reciprocal=True), scale, zero]

    assert check(function, random(0, (2, 7, 100), "f")) == ["Rows"]


def test_integer_layer_norm():
    x = random(0, (4, 50), "int16")
    x[0] = 7
    check(lambda x: quant.QNormalizeOp(x, epsilon=3), x)


@pytest.mark.parametrize(
    "window",
    [
        {"kernel": [3, 3], "strides": [2, 2], "padding": [1, 1, 1, 1]},
        {"kernel": [2, 3], "strides": [2, 2], "overhang": [1, 1], "dilations": [2, 1]},
        {"kernel": [5, 5], "padding": [2, 0, 2, 3]},
    ],
)
def test_pools(window):
    mappings = np.float32(0.3), np.int32(11), np.float32(0.2), np.int32(3)

    def function(x):
        rounding = {"dtype": "uint8", "arithmetic": "float32", "ties": "even"}
        averages = [
            quant.QAvgPoolOp(x, *mappings, count_padding=count, **rounding, **window) for count in (False, True)
        ]
        pooled = nn.MaxPoolOp(x, **window)
        return [pooled, nn.AvgPoolOp(x, **window), *averages, quant.QMeanOp(pooled, *mappings, axes=[2, 3], **rounding)]

    check(function, random(0, (2, 19, 9, 8), "uint8"))


def test_movement():
    def function(x, indices):
        joined = nn.ConcatOp(nn.ReluOp(x), x, nn.NegOp(x), axis=1)
        return [
            build.reshape(build.transpose(joined, [2, 0, 1]), [-1]),
            build.slice_axis(joined, 2, None, None, -2),
            *(nn.PadOp(x, np.float32(2), padding=[0, 2, 1, 1, 0, 3], mode=mode) for mode in ("constant", "reflect")),
            *(nn.TakeOp(x, indices, axis=axis, mode=mode) for axis, mode in ((1, "checked"), (2, "clip"))),
            nn.ResizeOp(x, shape=[2, 8, 25], mode="nearest"),
            x,
            x,
        ]

    check(function, random(0, (2, 4, 11), "f"), np.array([[0, -1, 3], [2, -4, 1]]))


def test_an_index_outside_the_axis_is_an_error():
    table = random(0, (5, 9), "f")
    run = Runner(model(lambda x: nn.TakeOp(table, x, axis=0), np.zeros(3, np.int64)))
    with pytest.raises(QuantirError, match="index 5 is outside an axis of 5"):
        run(np.array([0, 5, 1]))
    np.testing.assert_array_equal(run(np.array([0, 4, -1]))[0], table[[0, 4, 4]])


def test_an_op_without_a_kernel_runs_between_native_ones():
    def function(x):
        return nn.NegOp(nn.CumsumOp(build.transpose(nn.AbsOp(x), [1, 0]), axis=1))

    check(function, random(0, (4, 9), "int32"), numpy_ops=["nn.cumsum"])
