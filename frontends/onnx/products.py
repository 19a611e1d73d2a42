"""Matrix products."""

from functools import partial

from xdsl.ir import SSAValue

from ...dialects.nn import build
from ..lowering.arithmetic import add, mul
from ..lowering.products import einsum, matmul
from ..lowering.quantized import matrix_product
from .node import Converter, Node


def gemm(node: Node, lhs: SSAValue, rhs: SSAValue, bias: SSAValue | None) -> SSAValue:
    lhs = build.move_axis(lhs, -1, -2) if node.get("transA") and len(build.shape_of(lhs)) > 1 else lhs
    alpha, beta, transposed = node.get("alpha", 1), node.get("beta", 1), bool(node.get("transB"))
    bias = None if bias is None or beta == 0 else mul(bias, beta)
    if alpha == 1 and (bias is None or build.shape_of(bias) == (build.shape_of(rhs)[0 if transposed else 1],)):
        return matmul(lhs, rhs, partial(matrix_product, bias=bias, transpose_rhs=transposed))
    return add(mul(matmul(lhs, rhs, partial(matrix_product, transpose_rhs=transposed)), alpha), bias or 0)


OPS: dict[str, Converter] = {
    "MatMul": lambda node: matmul(node[0], node[1]),
    "Gemm": lambda node: gemm(node, node[0], node[1], node.optional(2)),
    "Einsum": lambda node: einsum(node.required("equation"), node.operands),
}
