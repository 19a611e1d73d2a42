"""Reductions, softmax and normalizations."""

import numpy as np

from ...dialects import nn
from ...dialects.dims import product
from ...dialects.tensors import info
from .builder import Builder, Emitter
from .elementwise import widened, working_type


def _reduce(b: Builder, op: nn.ReduceOp) -> str | None:
    dtype, kind = info(op.input).dtype, op.kind
    kind = {"sum": "max", "prod": "min"}.get(kind, kind) if dtype.kind == "b" else kind

    def reduce(x: str) -> str:
        if kind != "mean" or dtype.kind == "f":
            return b.node(f"Reduce{kind.title()}", x, b.sizes(op.axes), keepdims=int(op.keepdims))
        total = b.node("ReduceSum", b.cast(x, np.int64), b.sizes(op.axes), keepdims=int(op.keepdims))
        count = b.reshape(b.sizes([product(info(op.input).shape[axis] for axis in op.axes)]), [])
        return b.cast(b.node("Div", total, count), working_type(dtype))

    return widened(b, op, reduce) if op.axes else None


def _arg_reduce(b: Builder, op: nn.ArgReduceOp) -> str:
    options = {"axis": op.axis, "keepdims": int(op.keepdims), "select_last_index": int(op.last)}
    return widened(b, op, lambda x: b.node(f"Arg{op.kind.title()}", x, **options))


def _argsort(b: Builder, op: nn.ArgsortOp) -> str:
    count = b.sizes([info(op.input).shape[op.axis]])

    def sort(x: str) -> str:
        if info(op.input).dtype == np.uint64:  # which ONNX Runtime does not sort
            x = b.cast(b.node("BitwiseXor", x, np.uint64(2**63)), np.int64)
        return b.node("TopK", x, count, result=1, axis=op.axis, largest=int(op.descending))

    return widened(b, op, sort)


def _batch_norm(b: Builder, op: nn.BatchNormOp) -> str | None:
    return b.node("BatchNormalization", *op.operands, epsilon=op.epsilon) if op.axis == 1 else None


EMITTERS: dict[type, Emitter] = {
    nn.ReduceOp: _reduce,
    nn.ArgReduceOp: _arg_reduce,
    nn.ArgsortOp: _argsort,
    nn.CumsumOp: lambda b, op: widened(b, op, lambda x: b.node("CumSum", x, np.int64(op.axis))),
    nn.SoftmaxOp: lambda b, op: b.node("Softmax", op.input, axis=op.axis),
    nn.LogSoftmaxOp: lambda b, op: b.node("LogSoftmax", op.input, axis=op.axis),
    nn.LayerNormOp: lambda b, op: b.node("LayerNormalization", *op.operands, epsilon=op.epsilon),
    nn.BatchNormOp: _batch_norm,
}
