"""Ops that make a tensor from attributes and shapes."""

import numpy as np

from ...dialects.dims import product
from ...dialects.nn import build
from ..lowering import movement
from ..lowering.arithmetic import add, dtype_of, equal, less, where
from ..lowering.importer import Results
from ..lowering.sizes import dims_of, elements_of, tensor_of
from ..lowering.unsupported import choose
from .node import Converter, Node

_LITERALS = {"value": None} | {
    f"value_{kind}{plural}": dtype for kind, dtype in (("float", "float32"), ("int", "int64")) for plural in ("", "s")
}


def _constant(node: Node) -> Results:
    (name,) = node.attributes
    return build.constant(node.get(name), choose(_LITERALS, name, "attribute"))


def _constant_of_shape(node: Node) -> Results:
    return build.broadcast_to(node.get("value", np.float32(0)).reshape(()), dims_of(node[0], "shape"))


def _range(node: Node) -> Results:
    node.ignore("stash_type")
    start, stop, step = (elements_of(bound, "range")[0] for bound in node.operands)
    return movement.arange(start, stop, step, dtype_of(node[0]))


def _eye(node: Node) -> Results:
    rows, columns = (movement.positions(build.shape_of(node[0]), axis) for axis in (0, 1))
    return build.cast(equal(add(rows, node.get("k", 0)), columns), node.dtype("dtype", dtype_of(node[0])))


def _one_hot(node: Node) -> Results:
    indices, (depth,) = build.cast(node[0], np.int64), dims_of(node[1], "depth")
    off, on = (movement.select(node[2], 0, index) for index in (0, 1))
    return movement.one_hot(where(less(indices, 0), add(indices, depth), indices), depth, node.get("axis", -1), on, off)


OPS: dict[str, Converter] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Range": _range,
    "EyeLike": _eye,
    "OneHot": _one_hot,
    "Shape": lambda node: tensor_of(build.shape_of(node[0])[node.get("start") : node.get("end")]),
    "Size": lambda node: tensor_of(product(build.shape_of(node[0]))),
}
