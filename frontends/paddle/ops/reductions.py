"""Reductions, sorting, softmax and normalizations."""

from functools import partial

import numpy as np

from ....dialects import nn
from ....dialects.nn import build
from ...lowering import movement, norms
from ...lowering.arithmetic import dtype_of
from ...lowering.importer import Results
from ...lowering.unsupported import support
from ..call import Call, converts, register
from .movement import channels_first, in_layout


def _reduce(kind: str, call: Call) -> Results:
    axes = None if call.get("reduce_all") else call.integers(1, "axes") or call.get("axis") or None
    dtype = dtype_of(call[0])
    dtype = call.dtype(np.int64 if dtype in (bool, np.int32) else dtype) if kind == "sum" else dtype
    return build.reduce(
        build.cast(call[0], dtype), kind, axes if call.rank else None, call.get("keepdim|keep_dim", False)
    )


def _arg_reduce(kind: str, call: Call) -> Results:
    x, axis = (movement.flatten(call[0], 0), 0) if call.get("flatten") else (call[0], call.axis(1, -1))
    indices = nn.ArgReduceOp(x, kind=kind, axis=axis, keepdims=call.get("keepdims"))
    shape = [1] * call.rank if call.get("flatten") and call.get("keepdims") else build.shape_of(indices)
    return build.cast(build.reshape(indices, shape), call.dtype(np.int64))


def _softmax(op: type[nn.ExponentialOp], call: Call) -> Results:
    return op(call[0], axis=build.positive_axis(call.get("axis", -1), call.rank))


for name, kind in (
    {kind: kind for kind in ("sum", "mean", "max", "min", "prod")} | {"all": "min", "any": "max"}
).items():
    register(name, f"reduce_{name}(X, dim)", partial(_reduce, kind))
for kind in ("max", "min"):
    register(f"arg{kind}", f"arg_{kind}(X, axis)", partial(_arg_reduce, kind))
register("softmax", "softmax", partial(_softmax, nn.SoftmaxOp))
register("log_softmax", "log_softmax", partial(_softmax, nn.LogSoftmaxOp))


@converts("topk", "top_k top_k_v2(X, K|k) -> Out, Indices")
def _top_k(call: Call) -> Results:
    return movement.top_k(call[0], call.dims(1, "k")[0], call.get("axis", -1), call.get("largest", True))


@converts("argsort", "argsort -> Out, Indices")
def _sort(call: Call) -> Results:
    axis = call.get("axis", -1)
    return movement.top_k(call[0], build.shape_of(call[0])[axis], axis, call.get("descending", False))


@converts("cumsum", "cumsum(X, axis)")
def _cumsum(call: Call) -> Results:
    x, axis = (movement.flatten(call[0], 0), 0) if call.get("flatten") else (call[0], call.axis(1, -1))
    return movement.cumsum(x, axis, call.get("exclusive", False), call.get("reverse", False))


@converts("p_norm", "p_norm")
def _norm(call: Call) -> Results:
    support(call.get("porder", 2) != 0, "its order is 0")
    axes = None if call.get("asvector") else [call.get("axis", -1)]
    return norms.lp_norm(call[0], call.get("porder", 2), axes, call.get("keepdim", False))


@converts("batch_norm sync_batch_norm", "batch_norm sync_batch_norm(X, Mean, Variance, Scale, Bias) -> Y")
def _batch_norm(call: Call) -> Results:
    shape, dtype = build.shape_of(call[1]), dtype_of(call[0])
    scale, bias = (call.optional(index) or movement.full(shape, 4 - index, dtype) for index in (3, 4))
    vectors = (build.cast(vector, dtype) for vector in (scale, bias, call[1], call[2]))
    return nn.BatchNormOp(call[0], *vectors, axis=call.channel_axis % call.rank, epsilon=call.get("epsilon"))


@converts("layer_norm", "layer_norm(X, Scale, Bias) -> Y")
def _layer_norm(call: Call) -> Results:
    rows = movement.flatten(call[0], call.get("begin_norm_axis", 1))
    normal = norms.layer_norm(rows, call.optional(1), call.optional(2), -1, call.get("epsilon"))
    return build.reshape(normal, build.shape_of(call[0]))


@converts("group_norm instance_norm", "group_norm instance_norm(X, Scale, Bias) -> Y")
def _group_norm(call: Call) -> Results:
    x = channels_first(call)
    groups = call.get("groups", build.shape_of(x)[1])
    return in_layout(call, norms.group_norm(x, call.optional(1), call.optional(2), groups, call.get("epsilon")))
