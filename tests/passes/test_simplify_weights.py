"""What `simplify` does to weights, which text cannot show: their memory and their names."""

import numpy as np
from xdsl.context import Context

from quantir.api.loading import parse
from quantir.dialects import graph, nn
from quantir.dialects.names import names_of
from quantir.passes.simplify import Simplify


def ops(module, kind):
    return [op for op in graph.main(module).body.block.ops if isinstance(op, kind)]


def test_linear_weight_is_not_copied():
    text = """def @main(%x: Tensor[(3, 5, 4), float32], %fc.weight: Tensor[(6, 4), float32]) {
      nn.batch_matmul(%x, broadcast_to(transpose(%fc.weight), shape=[3, 4, 6]))
    }"""
    module = parse(text, params={"fc.weight": np.arange(24, dtype="float32").reshape(6, 4)})
    (source,) = (op.array for op in ops(module, nn.ConstantOp))
    Simplify().apply(Context(), module)
    (layer,) = ops(module, nn.MatmulOp)
    weight = layer.rhs.owner.array
    assert weight.shape == (6, 4) and weight.flags.c_contiguous and np.shares_memory(weight, source)
    assert names_of(layer.rhs)[0] == "fc.weight"


def test_shared_weight_stays_shared():
    text = """def @main(%x: Tensor[(3, 4), float32], %w: Tensor[(4, 4), float32]) {
      nn.matmul(tanh(multiply(nn.matmul(%x, %w), 2f)), %w)
    }"""
    module = parse(text, params={"w": np.arange(16, dtype="float32").reshape(4, 4)})
    Simplify().apply(Context(), module)
    first, second = ops(module, nn.MatmulOp)
    assert first.rhs is second.rhs


def test_folded_weight_has_its_own_name_and_its_layers():
    text = """def @main(%x: Tensor[(1, 1, 3, 3), float32], %conv1.weight: Tensor[(2, 1, 1, 1), float32]) {
      %conv1 = nn.conv2d(%x, %conv1.weight);
      %0 = nn.batch_norm(%conv1, [2f, 1f], [1f, 0f], [1f, 2f], [3f, 3f]);
      %0.0
    }"""
    module = parse(text, params={"conv1.weight": np.ones((2, 1, 1, 1), "float32")})
    Simplify().apply(Context(), module)
    (conv,) = ops(module, nn.ConvOp)
    assert names_of(conv.weight)[:2] == ["conv1.weight", "conv1"]
    assert "conv1" not in names_of(conv.result)
