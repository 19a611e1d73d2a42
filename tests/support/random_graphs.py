"""Seeded random models with odd shapes. Each step adds one op, or one idiom as a frontend would spell it."""

import math
import random

import numpy as np

from quantir.dialects import graph, nn, quant
from quantir.dialects.dims import Expr, product, substitute, symbol
from quantir.dialects.nn import build
from quantir.dialects.nn.build import shape_of
from quantir.dialects.tensors import info, replace_dim, tensor_type

SIZES = (1, 1, 2, 3, 4, 5, 6, 7, 9, 12, 17)
BATCH = 3
"""The size that a dynamic batch has in the inputs."""
MOST_ELEMENTS = 6000


class Generator(random.Random):
    arithmetics = ("float32", "fixed_point")

    def __init__(self, seed):
        super().__init__(seed)
        self.numbers, self.builder, self.tensors = np.random.default_rng(seed), graph.ModelBuilder(), []

    def weights(self, *shape):
        return (self.numbers.normal(size=shape) / math.sqrt(math.prod(shape[1:]))).astype(np.float32)

    def maybe(self, value):
        return self.choice([value, None])

    def static_axis(self, x):
        return self.choice([axis for axis, size in enumerate(shape_of(x)) if isinstance(size, int)])

    def with_rank(self, x, rank):
        """x as [batch, ...] of that rank."""
        batch, *rest = shape_of(x)
        if isinstance(product(rest), Expr):
            return None
        return x if len(rest) == rank - 1 else build.reshape(x, [batch, *self.factors(product(rest), rank - 1)])

    def factors(self, size, count):
        parts = []
        for _ in range(count - 1):
            parts.append(self.choice([part for part in range(1, size + 1) if size % part == 0]))
            size //= parts[-1]
        return self.sample([*parts, size], count)

    def commuted(self, op, *operands):
        return op(*self.sample([np.float32(x) if isinstance(x, int | float) else x for x in operands], 2))

    def window(self, x):
        """A kernel, and the parameters with which it fits x."""
        kernel = [self.choice([1, 2, 3, 3, 5]) for _ in shape_of(x)[2:]]
        least = [max(size - have, 0) for size, have in zip(kernel, shape_of(x)[2:], strict=True)]
        before = [self.randint(0, size - 1) for size in kernel]
        after = [max(self.randint(0, size - 1), need) for size, need in zip(kernel, least, strict=True)]
        return kernel, {"strides": [self.choice([1, 1, 2, 3]) for _ in kernel], "padding": before + after}


def activation(g, x):
    add, mul = (lambda *pair, op=op: g.commuted(op, *pair) for op in (nn.AddOp, nn.MulOp))
    return g.choice(
        [
            lambda: g.choice([nn.ReluOp, nn.TanhOp, nn.SigmoidOp, nn.GeluOp, nn.HardSwishOp, nn.NegOp, nn.AbsOp])(x),
            lambda: mul(mul(x, 0.5), add(nn.ErfOp(mul(x, g.choice([0.707107, 0.7]))), g.choice([1, 1, 0.9]))),
            lambda: mul(mul(x, add(nn.TanhOp(mul(add(x, mul(mul(x, x), mul(x, 0.044715))), 0.797885)), 1)), 0.5),
            lambda: mul(x, nn.SigmoidOp(mul(x, g.choice([1, 1.702])))),
            lambda: nn.DivOp(x, add(nn.ExpOp(nn.NegOp(nn.ClipOp(x, min=-20))), 1)),
            lambda: nn.DivOp(mul(x, nn.ClipOp(add(x, 3), min=0, max=g.choice([6, 5]))), np.float32(6)),
            lambda: g.commuted(nn.MinOp, g.commuted(nn.MaxOp, x, g.choice([0, -1, 1])), g.choice([6, 0.5])),
        ]
    )()


def per_channel(g, x):
    axis, rank = g.static_axis(x), len(shape_of(x))
    size = shape_of(x)[axis]
    if g.random() < 0.3:
        return nn.BatchNormOp(x, *(g.weights(size) for _ in range(3)), np.abs(g.weights(size)) + 0.5, axis=axis)
    vector = g.choice([build.along(np.abs(g.weights(size)) + 0.5, axis, rank), np.ones((), np.float32)])
    op = g.choice([nn.AddOp, nn.SubOp, nn.MulOp, nn.DivOp])
    return op(x, vector) if op is nn.DivOp else g.commuted(op, x, vector)


def residual(g, x):
    other = g.choice([tensor for tensor in g.tensors if shape_of(tensor) == shape_of(x)] or [x])
    if g.random() < 0.2:
        return build.concat([x, other], g.static_axis(x))
    return g.choice([nn.AddOp, nn.AddOp, nn.SubOp, nn.MaxOp])(x, other)


def view(g, x):
    rank = len(shape_of(x))
    if g.random() < 0.5:
        return build.transpose(x, g.sample(range(rank), rank))
    return g.with_rank(x, g.randint(2, 5))


def selection(g, x):
    axis = g.static_axis(x)
    size = shape_of(x)[axis]
    if g.random() < 0.4:
        places = [g.randrange(-size, size) for _ in range(g.randint(1, 3))]
        return nn.TakeOp(x, np.array(places), axis=axis, mode=g.choice(["checked", "clip", "wrap"]))
    return build.slice_axis(x, axis, g.randrange(size), None, g.choice([1, 1, 2, -1]))


def padding(g, x):
    widths = [g.choice([0, 1, 2]) if axis >= 2 else 0 for _ in range(2) for axis in range(len(shape_of(x)))]
    return nn.PadOp(x, np.float32(g.choice([0, 0, 1])), padding=widths)


def reduction(g, x):
    rank = len(shape_of(x))
    axes = g.choice([[g.static_axis(x)], range(2, rank)])
    return build.reduce(x, g.choice(["mean", "mean", "max"]), axes, rank - len(axes) < 2 or g.random() < 0.5)


def conv(g, x):
    if not (x := g.with_rank(x, g.choice([3, 4, 4, 4]))):
        return None
    channels, (kernel, window) = shape_of(x)[1], g.window(x)
    groups = g.choice([1, 1, channels, g.factors(channels, 2)[0]])
    outputs = groups * g.choice(SIZES if groups == 1 else (1, 1, 2))
    operands = x, g.weights(outputs, channels // groups, *kernel), g.maybe(g.weights(outputs))
    if g.random() < 0.2:
        return nn.ConvTransposeOp(*operands, groups=groups, strides=window["strides"])
    return nn.ConvOp(*operands, groups=groups, **window)


def pool(g, x):
    if not (x := g.with_rank(x, 4)):
        return None
    kernel, window = g.window(x)
    return nn.MaxPoolOp(x, kernel=kernel, **window) if g.random() < 0.5 else nn.AvgPoolOp(x, kernel=kernel, **window)


def linear(g, x, outputs=None):
    *rows, depth = shape_of(x)
    if not isinstance(depth, int):
        return None
    outputs = outputs or g.choice(SIZES)
    weight = g.weights(outputs, depth)
    if g.random() < 0.5:
        flat = nn.MatmulOp(build.reshape(x, [product(rows), depth]), weight, transpose_rhs=True)
        return nn.AddOp(build.reshape(flat, [*rows, outputs]), g.weights(outputs))
    return nn.MatmulOp(x, build.broadcast_to(build.transpose(weight, [1, 0]), [*rows[:-1], depth, outputs]))


def norm(g, x):
    axis = g.static_axis(x)
    centred = nn.SubOp(x, build.reduce(x, "mean", [axis], True))
    variance = build.reduce(nn.MulOp(centred, centred), "mean", [g.choice([axis, axis, g.static_axis(x)])], True)
    return nn.DivOp(centred, nn.SqrtOp(g.commuted(nn.AddOp, variance, 0.1)))


def softmax(g, x):
    return nn.SoftmaxOp(x, axis=g.static_axis(x))


def attention(g, x):
    if not (x := g.with_rank(x, 3)) or shape_of(x)[1] > 30:
        return None
    (batch, tokens, _), heads, width = shape_of(x), g.randint(1, 3), g.choice([1, 2, 5])
    lead = g.choice([(batch, heads), (batch * heads,)])
    packed = build.reshape(linear(g, x, 3 * heads * width), [batch, tokens, 3, heads, width])
    parts = build.split(build.transpose(packed, [2, 0, 3, 1, 4]), 0, [1, 1, 1])
    query, key, value = (build.reshape(part, [*lead, tokens, width]) for part in parts)
    scores = nn.MatmulOp(g.commuted(nn.MulOp, query, g.choice([1, 0.5, -1])), build.move_axis(key, -1, -2))
    scores = build.reshape(scores, [batch, heads, tokens, tokens])
    for _ in range(g.randint(0, 3)):
        hidden = g.numbers.random((g.choice([1, heads]), g.choice([1, tokens]), tokens)) < 0.5
        fill = np.float32(g.choice([-1, -1e4, -1e9, -1e30]))
        scores = g.choice(
            [
                lambda s=scores: nn.DivOp(s, np.float32(1.5)),
                lambda s=scores, hidden=hidden, fill=fill: nn.WhereOp(hidden, fill, s),
                lambda s=scores, hidden=hidden: g.commuted(nn.AddOp, s, np.float32(g.choice([-1e30, 2])) * hidden),
            ]
        )()
    attended = nn.MatmulOp(build.reshape(nn.SoftmaxOp(scores, axis=3), [*lead, tokens, tokens]), value)
    return g.with_rank(build.move_axis(build.reshape(attended, [batch, heads, tokens, width]), 1, 2), 3)


FLOAT_STEPS = (activation, per_channel, per_channel, residual, view, view, selection, padding, reduction)
FLOAT_STEPS += (conv, conv, pool, linear, linear, norm, softmax, attention)


def _mapping(g, dtype, scale=None):
    limits = np.iinfo(dtype)
    middle = (limits.min + limits.max + 1) // 2
    return np.float32(scale or g.uniform(0.01, 0.1)), np.dtype(dtype).type(middle + g.randint(-100, 100))


def _rescaling(g):
    arithmetic = g.choice(g.arithmetics)
    ties = g.choice(["even", "even", "away", "up"] if arithmetic == "float32" else ["up", "up", "up", "away", "even"])
    return {"dtype": g.choice(["int8", "uint8"]), "arithmetic": arithmetic, "ties": ties}


def _requantized(g, sums, depth, axis):
    options, shape = _rescaling(g), shape_of(sums)
    scales = (np.abs(g.weights(shape[axis])) + 0.3) / np.float32(150 * math.sqrt(depth))
    own = g.choice([build.along(scales, axis, len(shape)), scales[0]]), np.int32(0)
    return quant.RequantizeOp(sums, *own, *_mapping(g, options["dtype"], 1), min=g.maybe(5), **options)


def _integers(g, dtype, *shape):
    limits = np.iinfo(dtype)
    return g.numbers.integers(max(limits.min, -3000), min(limits.max, 3000), shape, dtype, endpoint=True)


def qconv(g, x):
    if not (x := g.with_rank(x, g.choice([3, 4, 4, 4]))):
        return None
    channels, (kernel, window) = shape_of(x)[1], g.window(x)
    groups = g.choice([1, 1, channels, g.factors(channels, 2)[0]])
    outputs = groups * g.choice((*SIZES, 33) if groups == 1 else (1, 1, 2))
    weight = _integers(g, "int8", outputs, channels // groups, *kernel)
    operands = x, weight, _mapping(g, info(x).dtype)[1], g.maybe(_integers(g, "int32", outputs))
    if g.random() < 0.15:
        sums = quant.QConvTransposeOp(*operands, groups=groups, strides=window["strides"])
    else:
        sums = quant.QConvOp(*operands, groups=groups, **window)
    return _requantized(g, sums, weight[0].size, 1)


def qlinear(g, x):
    if not isinstance(depth := shape_of(x)[-1], int):
        return None
    outputs = g.choice((*SIZES, 33))
    weight, bias = _integers(g, "int8", outputs, depth), g.maybe(_integers(g, "int32", outputs))
    sums = quant.QMatmulOp(x, weight, _mapping(g, info(x).dtype)[1], bias, transpose_rhs=True)
    return _requantized(g, sums, depth, -1)


def qadd(g, x):
    other, options = g.choice([tensor for tensor in g.tensors if shape_of(tensor) == shape_of(x)]), _rescaling(g)
    sides = [part for side in (x, other) for part in (side, *_mapping(g, info(side).dtype))]
    return quant.QAddOp(*sides, *_mapping(g, options["dtype"], 0.13), **options)


def qpool(g, x):
    if not (x := g.with_rank(x, 4)):
        return None
    (kernel, window), options = g.window(x), _rescaling(g)
    mappings = *_mapping(g, info(x).dtype, 0.1), *_mapping(g, options["dtype"], 0.09)
    return g.choice(
        [
            lambda: nn.MaxPoolOp(x, kernel=kernel, **window),
            lambda: quant.QAvgPoolOp(x, *mappings, kernel=kernel, count_padding=g.random() < 0.5, **window, **options),
            lambda: quant.QMeanOp(x, *mappings, axes=[2, 3], keepdims=True, **options),
        ]
    )()


def lookup(g, x):
    return quant.LookupOp(x, _integers(g, g.choice(["int8", "uint8"]), 256))


QUANTIZED_STEPS = (qconv, qconv, qconv, qlinear, qlinear, qadd, qadd, qpool, lookup, view, selection)


def _size(x):
    return substitute(product(shape_of(x)), {"batch": BATCH})


def random_model(seed, quantized=False, dynamic=False, length=10, arithmetics=Generator.arithmetics):
    """A model and inputs for it. A quantized one has no float op but those at its ends."""
    g = Generator(seed)
    g.arithmetics = arithmetics
    shape = (symbol("batch") if dynamic else g.choice([1, 1, 2]), *(g.choice(SIZES) for _ in range(g.randint(1, 3))))
    x = g.builder.input("x", tensor_type(shape, "float32"))
    if quantized:
        dtype = g.choice(["int8", "uint8"])
        x = g.builder.define(quant.QuantizeOp(x, *_mapping(g, dtype, 0.02), dtype=dtype, ties="even", reciprocal=True))
    g.tensors.append(x)
    while len(g.tensors) <= length:
        result = g.choice(QUANTIZED_STEPS if quantized else FLOAT_STEPS)(g, g.tensors[-1])
        if result is not None and _size(result) <= MOST_ELEMENTS:
            g.tensors.append(g.builder.define(result, [f"step {len(g.tensors)}"]))
    outputs = [g.tensors[-1], *g.sample(g.tensors[1:-1], g.randint(0, 1))]
    if quantized:
        outputs = [quant.DequantizeOp(output, *_mapping(g, info(output).dtype)) for output in outputs]
    module = g.builder.finish(outputs)
    graph.remove_dead_ops(graph.main(module))
    sizes = replace_dim(shape, 0, BATCH) if dynamic else shape
    return module, {"x": g.numbers.normal(size=sizes).astype(np.float32)}
