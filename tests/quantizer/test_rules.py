import re

import numpy as np
import pytest
from support.quantizing import float_ops, model, normal, ops, run, score
from xdsl.utils.exceptions import VerifyException

import quantir
from quantir.dialects import nn, quant
from quantir.dialects.nn.build import constant
from quantir.passes.quantizer.rules import Table, register

BODIES = {
    "relu6": lambda x: nn.ClipOp(x, min=0, max=6),
    "silu": nn.SiluOp,
    "gate": lambda x: nn.MulOp(x, nn.SigmoidOp(nn.ReduceOp(x, kind="mean", axes=(2, 3), keepdims=True))),
    "difference": lambda x: nn.SubOp(nn.ReluOp(x), nn.TanhOp(x)),
    "affine": lambda x: nn.AddOp(nn.MulOp(nn.ReluOp(x), normal(4, 1, 1)), normal(4, 1, 1, seed=1)),
    "batch norm": lambda x: nn.BatchNormOp(nn.ReluOp(x), normal(4), normal(4, seed=1), normal(4), normal(4) ** 2 + 1),
    "quotient": lambda x: nn.DivOp(x, nn.AddOp(nn.AbsOp(x), np.float32(1))),
    "greater": lambda x: nn.MaxOp(x, nn.TanhOp(x)),
    "max pool": lambda x: nn.MaxPoolOp(nn.ReluOp(x), kernel=(2, 2)),
    "avg pool": lambda x: nn.AvgPoolOp(x, kernel=(3, 3), padding=(1, 1, 1, 1)),
    "adaptive pool": lambda x: nn.AdaptivePoolOp(x, kind="avg", size=(2, 3)),
    "concat": lambda x: nn.ConcatOp(x, nn.ReluOp(x), axis=2),
    "pad": lambda x: nn.PadOp(x, np.float32(2), padding=(0, 0, 1, 0, 0, 0, 0, 2)),
    "resize": lambda x: nn.ResizeOp(x, shape=(8, 4, 12, 12), mode="nearest"),
    "transpose": lambda x: nn.TransposeOp(nn.ReluOp(x), axes=(0, 1, 3, 2)),
    "transposed conv": lambda x: nn.ConvTransposeOp(x, normal(4, 2, 2, 2), normal(4), groups=2, strides=(2, 2)),
    "product": lambda x: nn.MatmulOp(x, nn.TanhOp(x)),
    "layer norm": lambda x: nn.LayerNormOp(x, normal(6), normal(6, seed=1)),
    "softmax": lambda x: nn.SoftmaxOp(x, axis=1),
}


def between_convs(body):
    def whole(define, x):
        return nn.ConvOp(body(define(nn.ConvOp(x, normal(4, 3, 1, 1), normal(4)), "first")), normal(5, 4, 1, 1))

    return model(whole, x=(8, 3, 6, 6))


@pytest.mark.parametrize("preset", ["default", "integer-only"])
@pytest.mark.parametrize("name", BODIES)
def test_built_in_rules(name, preset):
    module, samples = between_convs(BODIES[name]), normal(64, 3, 6, 6)
    quantized = quantir.quantize(module, samples, preset)
    assert score(module, quantized, samples[:8]) > 27
    assert len(ops(quantized, "quant.qconv")) == 2
    assert preset == "default" or float_ops(quantized) == []


def test_a_rule_can_be_replaced():
    module, samples = between_convs(nn.TanhOp), normal(16, 3, 6, 6)
    assert "nn.tanh" in float_ops(quantir.quantize(module, samples))
    built_in = register(nn.TanhOp, Table())
    try:
        quantized = quantir.quantize(module, samples)
    finally:
        register(nn.TanhOp, built_in)
    assert (float_ops(quantized), len(ops(quantized, "quant.lookup"))) == ([], 1)
    assert score(module, quantized, samples[:8]) > 27


def test_qnormalize_against_floats(backend):
    rows = np.concatenate([normal(6, 768) * 3000, normal(2, 768) * 20 - 30000, np.tile([-32768, 32767], (1, 384))])
    rows = np.concatenate([rows, np.full((1, 768), 7)]).astype(np.int16)
    module = model(lambda _, x: quant.QNormalizeOp(x, epsilon=4 * 768**2), x=(rows.shape, "int16"))
    centred = rows - rows.mean(1, keepdims=True)
    expected = centred / np.sqrt(np.square(centred).mean(1, keepdims=True) + 4)
    np.testing.assert_allclose(run(module, rows, backend) / 2**16, expected, atol=4e-4)


FLOATS, ONE = constant(np.zeros((2, 3), np.float32)), np.float32(1)
SIMULATION = {"kind": "input", "min": 0, "max": 255, "ties": "even"}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: quant.QNormalizeOp(np.zeros(4, np.int8)), "must be rows of int16"),
        (lambda: quant.QNormalizeOp(np.zeros(2**15 + 1, np.int16)), "rows of at most 32768"),
        (lambda: quant.QNormalizeOp(np.zeros(4, np.int16), epsilon=-1), "epsilon must lie in"),
        (lambda: quant.SimulatedTokenQuantizeOp(ONE, ONE), "takes rows of float32"),
        (lambda: quant.SimulatedTokenQuantizeOp(FLOATS, FLOATS), "does not broadcast"),
        (lambda: quant.SimulatedQuantizeOp(FLOATS, ONE, **SIMULATION), "both a scale and a zero point, or neither"),
        (lambda: quant.SimulatedQuantizeOp(FLOATS, **SIMULATION | {"max": -1}), "the range [0, -1] is empty"),
    ],
)
def test_verifiers(build, message):
    with pytest.raises(VerifyException, match=re.escape(message)):
        build()
