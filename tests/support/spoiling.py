"""Quantized models with one scale wrong on purpose."""

from xdsl.rewriter import InsertPoint

from quantir.dialects import graph, nn
from quantir.dialects.base import TensorOp
from quantir.passes.quantizer.naming import layer_name


def products(module):
    return [op for op in graph.main(module).body.block.ops if isinstance(op, nn.ConvLikeOp | nn.MatmulLikeOp)]


def spoiled(module, index, factor):
    """A copy in which the sums of one layer are read at `factor` times their scale, and that layer's name."""
    module = module.clone()
    layer = products(module)[index]
    for use in list(layer.result.uses):
        user: TensorOp = use.operation
        scale = nn.build.array_of(user.operands[use.index + 1])
        wrong = graph.insert((scale * factor).astype("float32"), InsertPoint.before(user))
        user.operands[use.index + 1] = wrong
    return module, layer_name(layer)
