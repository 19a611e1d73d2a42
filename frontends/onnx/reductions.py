"""Reductions, softmax and normalizations."""

from collections.abc import Callable

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.base import Operand
from ...dialects.nn import build
from ...dialects.tensors import info
from ..lowering import movement, norms
from ..lowering.activations import log_sum_exp
from ..lowering.arithmetic import add, div, dtype_of, equal, square, sub, where, widened
from ..lowering.importer import Results
from ..lowering.sizes import dims_of, numbers_of
from ..lowering.unsupported import support
from .node import Converter, Node

Reduction = Callable[[SSAValue, list[int] | None, bool], Operand]


def _of_kind(kind: str) -> Reduction:
    return lambda x, axes, keepdims: build.reduce(x, kind, axes, keepdims)


_REDUCTIONS: dict[str, Reduction] = {
    **{kind.title(): _of_kind(kind) for kind in ("sum", "mean", "max", "min", "prod")},
    "L1": lambda x, *rest: norms.lp_norm(x, 1, *rest),
    "L2": lambda x, *rest: norms.lp_norm(x, 2, *rest),
    "SumSquare": lambda x, *rest: build.reduce(square(x), "sum", *rest),
    "LogSum": lambda x, *rest: nn.LogOp(build.reduce(x, "sum", *rest)),
    "LogSumExp": log_sum_exp,
}


def _reduce(reduction: Reduction) -> Converter:
    def convert(node: Node) -> Results:
        without_axes = [] if node.get("noop_with_empty_axes") else None
        return reduction(node[0], node.numbers("axes", 1) or without_axes, bool(node.get("keepdims", 1)))

    return convert


def _arg_reduce(kind: str) -> Converter:
    return lambda node: nn.ArgReduceOp(
        node[0], kind=kind, axis=node.axis(0), keepdims=node.get("keepdims", 1), last=node.get("select_last_index")
    )


def along_rows(function: Callable[..., Operand]) -> Converter:
    """Before opset 13, a row was all axes from `axis` on."""

    def convert(node: Node) -> Results:
        axis = node.axis(-1 if node.opset >= 13 else 1)
        rows = node[0] if node.opset >= 13 else movement.flatten(node[0], axis)
        return build.reshape(function(rows, axis=axis), build.shape_of(node[0]))

    return convert


def _hardmax(x: SSAValue, axis: int) -> SSAValue:
    peaks = nn.ArgReduceOp(x, kind="max", axis=axis).result
    return movement.one_hot(peaks, build.shape_of(x)[axis], axis, build.like(1, x), 0)


def _top_k(node: Node) -> Results:
    node.ignore("sorted")
    (count,) = [node.get("k")] if node.opset < 10 else dims_of(node[1], "k")
    return movement.top_k(node[0], count, node.axis(-1), bool(node.get("largest", 1)))


def _cumsum(node: Node) -> Results:
    (axis,) = numbers_of(node[1], "axis")
    return movement.cumsum(node[0], axis, bool(node.get("exclusive")), bool(node.get("reverse")))


def _epsilon(node: Node) -> float:
    node.ignore("stash_type")
    return node.get("epsilon", 1e-5)


def _batch_norm(node: Node) -> Results:
    node.ignore("momentum")
    support(len(node.outputs) == 1 and not node.get("training_mode"), "it is in training mode")
    vectors = (build.cast(vector, dtype_of(node[0])) for vector in node.operands[1:])
    return nn.BatchNormOp(node[0], *vectors, epsilon=_epsilon(node))


def _layer_norm(node: Node) -> Results:
    x, axes, epsilon = node[0], range(node.axis(-1), node.rank), _epsilon(node)
    result = norms.layer_norm(x, node[1], node.optional(2), axes.start, epsilon)
    if len(node.outputs) == 1:
        return result
    x = build.cast(x, np.float32)
    mean = build.reduce(x, "mean", axes, True)
    return [result, mean, nn.RsqrtOp(add(build.reduce(square(sub(x, mean)), "mean", axes, True), epsilon))]


def rms_norm(node: Node, x: SSAValue, scale: SSAValue) -> SSAValue:
    normal = norms.rms_norm(widened(x), range(node.axis(-1), node.rank), _epsilon(node))
    return norms.affine(build.cast(normal, dtype_of(scale)), scale, None)


def _group_norm(node: Node) -> Results:
    channels = info(node[0]).shape[1]
    # Opset 18 had one scale and bias for each group.
    scale, bias = (movement.repeat(x, channels // info(x).shape[0], 0) for x in (node[1], node[2]))
    return norms.group_norm(node[0], scale, bias, node.required("num_groups"), _epsilon(node))


def _lp_normalize(node: Node) -> Results:
    length = norms.lp_norm(node[0], node.get("p", 2), [node.axis(-1)], True)
    return div(node[0], where(equal(length, 0), 1, length))


def _local_response_norm(node: Node) -> Results:
    constants = node.get("alpha", 1e-4), node.get("beta", 0.75), node.get("bias", 1)
    return norms.local_response_norm(node[0], node.required("size"), *constants)


OPS: dict[str, Converter] = {
    **{f"Reduce{name}": _reduce(reduction) for name, reduction in _REDUCTIONS.items()},
    "ArgMax": _arg_reduce("max"),
    "ArgMin": _arg_reduce("min"),
    "Softmax": along_rows(nn.SoftmaxOp),
    "LogSoftmax": along_rows(nn.LogSoftmaxOp),
    "Hardmax": along_rows(_hardmax),
    "TopK": _top_k,
    "CumSum": _cumsum,
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "RMSNormalization": lambda node: rms_norm(node, node[0], node[1]),
    "SimplifiedLayerNormalization": lambda node: rms_norm(node, node[0], node[1]),
    "InstanceNormalization": lambda node: norms.instance_norm(node[0], node[1], node[2], _epsilon(node)),
    "GroupNormalization": _group_norm,
    "LpNormalization": _lp_normalize,
    "LRN": _local_response_norm,
}
