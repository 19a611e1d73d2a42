"""Literal values: as an operand each is an array, and as an attribute a Python value."""

from typing import Any

import numpy as np
from xdsl.utils.exceptions import VerifyException

from ...dialects.limits import MAX_RANK
from ...dialects.tensors import Array, require
from . import syntax
from .converters import element
from .objects import ObjectGraph


def array_of(node: syntax.Node, depth: int = 0) -> Array:
    """A number, or a list of them such as `[0.5f, 2f]`, which TVM itself cannot spell."""
    if isinstance(node, syntax.Items) and not node.is_tuple:
        require(depth < MAX_RANK, f"the list's rank is past the limit of {MAX_RANK}")
        rows = [array_of(item, depth + 1) for item in node.items]
        alike = len({(row.shape, row.dtype) for row in rows}) == 1
        require(alike, "the items of a list must have one shape and one type, as in [1f, 2f]")
        return np.stack(rows)
    if not isinstance(node, syntax.Literal) or not (node.dtype or isinstance(node.value, np.ndarray)):
        raise VerifyException("expected a tensor")
    try:
        with np.errstate(over="ignore"):
            return np.asarray(node.value, node.dtype and element(node.dtype))
    except OverflowError:
        raise VerifyException(f"{node.value} does not fit {node.dtype}; give it a suffix such as i64 or u64") from None


def attribute_of(node: syntax.Node, metadata: ObjectGraph | None, depth: int = 0) -> Any:
    match node:
        case syntax.Literal():
            return node.value
        case syntax.Items():
            require(depth < MAX_RANK, f"an attribute is nested past the limit of {MAX_RANK} levels")
            return [attribute_of(item, metadata, depth + 1) for item in node.items]
        case syntax.Meta() if metadata:
            return metadata.meta(node.kind, node.index)
        case syntax.Meta() if node.kind != "relay.Constant":
            raise VerifyException(
                f"meta[{node.kind}] needs the #[metadata] section; save the model with `mod.astext()`"
            )
        case syntax.Call(callee=str() as word, arguments=[], attributes={}):
            return {"true": True, "false": False}.get(word, str(word))
    return node
