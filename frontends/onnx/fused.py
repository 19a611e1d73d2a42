"""The fused float ops that ONNX Runtime's optimizers leave in a model."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.base import Operand
from ...dialects.nn import build
from ..lowering import activations, norms
from ..lowering.arithmetic import add, equal, greater, mul, where
from ..lowering.importer import Results
from ..lowering.movement import positions
from ..lowering.products import matmul
from ..lowering.unsupported import choose, static, support
from .elementwise import ACTIVATIONS
from .node import Converter, Node
from .products import gemm
from .reductions import rms_norm
from .windows import conv

_FUSED_ACTIVATIONS = ACTIVATIONS | {"Clip": (lambda x, low, high: nn.ClipOp(x, min=low, max=high), {})}


def _activated(node: Node, x: SSAValue) -> Operand:
    if not (name := node.get("activation")):
        return x
    function, defaults = choose(_FUSED_ACTIVATIONS, name, "activation")
    named = [node.get(f"activation_{parameter}", default) for parameter, default in defaults.items()]
    return function(x, *node.get("activation_params", named))


def _matmul(node: Node) -> Results:
    support(not node.get("transBatchA") and not node.get("transBatchB"), "it transposes batch axes")
    lhs, rhs = (
        build.move_axis(node[i], -1, -2) if node.get(f"trans{side}") else node[i] for i, side in enumerate("AB")
    )
    return mul(matmul(lhs, rhs), node.get("alpha", 1))


def _skip_norm(node: Node, centred: bool) -> Results:
    total = add(add(node[0], node.optional(4 if centred else 3) or 0), node[1])
    if centred:
        result = norms.layer_norm(total, node[2], node.optional(3), -1, node.get("epsilon", 1e-12))
    else:
        result = rms_norm(node, total, node[2])
    support(not any(node.outputs[1:3]), "its moments are asked for")
    return [result, total, total, total]


def _embed_norm(node: Node) -> Results:
    node.ignore("mask_index_type")
    shape = build.shape_of(node[0])
    lookups = [(2, node[0]), (3, node.optional(8) or positions(shape, 1)), (4, node.optional(1))]
    total, *rest = (nn.TakeOp(node[table], ids, axis=0).result for table, ids in lookups if ids is not None)
    for embedding in rest:
        total = add(total, embedding)
    lengths = build.reduce(node.optional(7) or build.broadcast_to(np.int32(0), shape), "sum", [1])
    return [norms.layer_norm(total, node[5], node.optional(6), -1, node.get("epsilon", 1e-12)), lengths, total]


def _attend(node: Node, parts: Sequence[SSAValue], padding: SSAValue | None, bias: SSAValue | None) -> Results:
    """`padding` gives each sequence's length, or marks the keys that count."""
    query, key, value = parts
    (batch, rows, width), keys, heads = build.shape_of(query), build.shape_of(key)[1], node.required("num_heads")
    hidden, zero = node.get("mask_filter_value", -10000), build.like(0, query)
    if padding is not None:
        shape = build.shape_of(padding)
        support(len(shape) in (2, 3) or shape == (batch,), f"its mask has shape {list(shape)}")
        if len(shape) == 1:
            kept = greater(build.along(padding, 0, 4), positions([keys], 0, np.int32))
            bias = add(where(kept, zero, hidden), bias or 0)
        else:
            bias = add(where(equal(build.unsqueeze(padding, range(1, 5 - len(shape))), 0), hidden, zero), bias or 0)
    if node.get("unidirectional"):
        bias = add(where(greater(positions([keys], 0), positions([rows, keys], 0)), -np.inf, zero), bias or 0)
    scale = node.get("scale") or 1 / math.sqrt(static(width, "width") // heads)
    return nn.AttentionOp(query, key, value, bias, heads=heads, scale=scale)


def _attention(node: Node) -> Results:
    support(node.optional(4) is None and not node.get("do_rotary"), "it has a cache or rotary embeddings")
    widths = node.get("qkv_hidden_sizes") or [build.shape_of(node[1])[1] // 3] * 3
    biases = [None] * 3 if node.optional(2) is None else build.split(node[2], 0, widths)
    parts = [nn.MatmulOp(node[0], *pair).result for pair in zip(build.split(node[1], 1, widths), biases, strict=True)]
    return _attend(node, parts, node.optional(3), node.optional(5))


def _multi_head_attention(node: Node) -> Results:
    parts = [x for x in node.inputs[:3] if x is not None and len(build.shape_of(x)) == 3]
    support(len(parts) == 3 and not any(node.inputs[6:]), "it has a cache or packed inputs")
    if node.optional(3) is not None:
        parts = list(
            map(add, parts, build.split(node[3], 0, [build.shape_of(part)[2] for part in parts]), strict=False)
        )
    return _attend(node, parts, node.optional(4), node.optional(5))


_MICROSOFT: dict[str, Converter] = {
    "Gelu": lambda node: nn.GeluOp(node[0]),
    "BiasGelu": lambda node: nn.GeluOp(add(node[0], node[1])),
    "FastGelu": lambda node: nn.GeluOp(add(node[0], node.optional(1) or 0), approximate=True),
    "QuickGelu": lambda node: activations.swish(node[0], node.get("alpha", 1.702)),
    "FusedConv": lambda node: _activated(
        node, add(conv(node, node[0], node[1], node.optional(2)), node.optional(3) or 0)
    ),
    "FusedGemm": lambda node: _activated(node, gemm(node, node[0], node[1], node.optional(2))),
    "FusedMatMul": _matmul,
    "SkipLayerNormalization": lambda node: _skip_norm(node, True),
    "SkipSimplifiedLayerNormalization": lambda node: _skip_norm(node, False),
    "EmbedLayerNormalization": _embed_norm,
    "Attention": _attention,
    "MultiHeadAttention": _multi_head_attention,
}
OPS: dict[str, Converter] = {f"com.microsoft.{name}": converter for name, converter in _MICROSOFT.items()}
