"""Small models for the quantizer's tests, and the measure of their error."""

from pathlib import Path

import numpy as np

import quantir
from quantir.dialects import graph, nn
from quantir.dialects.tensors import tensor_type

DATA = Path(__file__).parents[1] / "data"
DIGITS = Path(__file__).parents[2] / "examples" / "digits"


def sqnr(exact, found):
    exact = np.asarray(exact, np.float64)
    return 10 * np.log10(np.square(exact).sum() / max(np.square(exact - found).sum(), 1e-300))


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def model(body, **inputs):
    """`body(define, *inputs)` gives the output. An input is a shape, or a shape and a type."""
    builder = graph.ModelBuilder()
    types = {name: spec if isinstance(spec[0], tuple) else (spec, "float32") for name, spec in inputs.items()}
    values = [builder.input(name, tensor_type(*type)) for name, type in types.items()]
    return builder.finish([body(lambda value, name: builder.define(value, [name]), *values)])


def linear(x, weight, bias=None):
    return nn.MatmulOp(x, weight, bias, transpose_rhs=True)


def run(module, inputs, backend="reference"):
    return quantir.compile(module, backend)(inputs)[0]


def score(module, quantized, inputs):
    return sqnr(run(module, inputs), run(quantized, inputs))


def ops(module, name):
    return [op for op in module.walk() if op.name == name]


def float_ops(module):
    """The ops with a float result, other than constants and the outputs' dequantize."""
    function = graph.main(module)
    computed = [op for op in list(function.body.block.ops)[:-1] if not isinstance(op, nn.ConstantOp)]
    ends = [value.owner for value in graph.outputs(function) if value.owner.name == "quant.dequantize"]
    return [op.name for op in computed if "xf32" in str(op.result.type) and op not in ends]


def encoder(tokens=12, width=32):
    """One transformer layer over embeddings, with a padding mask and an outlier channel."""

    def body(define, ids, mask):
        def dense(x, name, outputs, inputs):
            weight = normal(outputs, inputs, seed=sum(name.encode())) / np.float32(inputs**0.5)
            return define(linear(x, define(weight, f"{name}.weight"), normal(outputs) / 4), name)

        gain = np.ones(width, np.float32)
        gain[3] = 6
        x = define(nn.TakeOp(normal(600, width), ids, axis=0), "embedding")
        x = define(nn.LayerNormOp(x, gain, normal(width) / 8), "norm")
        hidden = nn.MulOp(nn.SubOp(np.float32(1), nn.CastOp(mask, dtype="float32")), np.finfo(np.float32).min)
        parts = (dense(x, name, width, width) for name in "qkv")
        mixed = nn.AttentionOp(*parts, nn.ReshapeOp(hidden, shape=(4, 1, 1, tokens)), heads=2, scale=0.1)
        x = define(nn.AddOp(x, dense(define(mixed, "attention"), "out", width, width)), "residual")
        return nn.AddOp(x, dense(nn.GeluOp(dense(x, "up", 2 * width, width)), "down", width, 2 * width))

    return model(body, ids=((4, tokens), "int64"), mask=((4, tokens), "int64"))


def sentences(count, tokens=12, seed=0):
    random = np.random.default_rng(seed)
    mask = np.arange(tokens) < random.integers(3, tokens + 1, (count, 1))
    return {"ids": random.integers(0, 600, (count, tokens)), "mask": mask.astype(np.int64)}
