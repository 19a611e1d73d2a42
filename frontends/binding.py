"""Binding a model's parameters to arrays by name, and telling a missing weight from a true input."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint

from ..dialects import graph, nn
from ..dialects.errors import Place, QuantirError, suggest
from ..dialects.names import add_names, input_names, port_attributes
from ..dialects.tensors import Array, Tensor, info, is_typed, may_match
from .weights import ArrayFile

type Params = str | os.PathLike[str] | Mapping[str, Any]

_WEIGHT_WORDS = {"weight", "bias", "gamma", "beta", "kernel"}
_MOST_LISTED = 5


class Binding:
    """The arrays that a user gave for a model's parameters. Those that no parameter asks for are ignored."""

    def __init__(self, params: Params) -> None:
        self.arrays = params if isinstance(params, Mapping) else ArrayFile(params)
        self.place = None if isinstance(params, Mapping) else Place(os.fspath(params))
        self.bound: set[str] = set()

    def take(self, name: str, declared: Tensor | None) -> Array | None:
        """The array for a parameter, in its declared type, or None if none was given."""
        # TVM prints a "v" before a name that does not start with an ASCII letter.
        keys = [name, name[1:]] if re.match("v[^A-Za-z]", name) else [name]
        if (key := next((key for key in keys if key in self.arrays), None)) is None:
            return None
        self.bound.add(name)
        # The caller may go on changing arrays of their own.
        array = np.array(self.arrays[key], copy=self.place is None or None)
        if declared is None:
            return array
        given = f"parameter '{name}' is {declared} in the model, but {Tensor(array.shape, array.dtype)} in the weights"
        if not may_match(array.shape, declared.shape) or not _converts(array, declared):
            raise QuantirError(f"{given}; are they for another model?", self.place)
        return array.astype(declared.dtype, copy=False)

    def bind(self, function: FuncOp) -> None:
        """Turn each argument that has an array into a constant."""
        block, kept = function.body.block, []
        for name, argument in zip(input_names(function), function.args, strict=True):
            if (array := self.take(name, info(argument) if is_typed(argument) else None)) is None:
                kept.append(name)
                continue
            constant = graph.insert(array, InsertPoint.at_start(block))
            add_names(constant, [name])
            argument.replace_all_uses_with(constant)
            block.erase_arg(argument)
        function.properties.pop("arg_attrs", None)
        if attributes := port_attributes(kept):
            function.properties["arg_attrs"] = attributes
        graph.update_signature(function)

    def require_complete(self, function: FuncOp, inputs: Collection[str], remedy: str) -> None:
        """Refuse a model with a weight left unbound. `inputs` are known to be true inputs."""
        free = dict(zip(input_names(function), function.args, strict=True))
        if not self.bound and (self.arrays or self.place):
            raise QuantirError(
                f"no tensor here ({_listed(self.arrays)}) is named as a parameter of the model ({_listed(free)}); "
                "are these its weights?",
                self.place,
            )
        counts = Counter(mark for name in self.bound for mark in _name_marks(name))
        marks = _WEIGHT_WORDS | {mark for mark, count in counts.items() if count > 1 or mark.endswith(".")}
        missing = [
            name
            for name, argument in free.items()
            if name not in inputs and argument.first_use
            if _serves_as_weight(argument) or not marks.isdisjoint(_name_marks(name))
        ]
        if missing and self.bound:
            near = suggest(missing[0], self.arrays.keys() - self.bound)
            raise QuantirError(f"the weights lack parameter {_listed(missing)}{near or '.'} {remedy}", self.place)


def _converts(array: Array, declared: Tensor) -> bool:
    """Floats may change their width. Integers in the place of floats would be quantized weights without a scale."""
    if "f" in (array.dtype.kind, declared.dtype.kind) or array.dtype.kind not in "biu":
        return array.dtype.kind == declared.dtype.kind
    return array.dtype == declared.dtype or bool((array.astype(declared.dtype) == array).all())


def _listed(names: Collection[str]) -> str:
    shown = ", ".join(map(repr, list(names)[:_MOST_LISTED])) or "none"
    return shown + (f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else "")


def _name_marks(name: str) -> list[str]:
    """What the names of one checkpoint share: the last word, and the first module of a dotted path."""
    return re.findall(r"[A-Za-z]+", name)[-1:] + re.findall(r"^[^.]+\.(?=\D)", name)


def _serves_as_weight(argument: SSAValue) -> bool:
    pending, is_vector = [argument], is_typed(argument) and info(argument).rank == 1
    while pending:
        for use in pending.pop().uses:
            match user := use.operation:
                case nn.ReshapeOp() | nn.TransposeOp() | nn.CastOp():
                    pending.append(user.result)
                case nn.ConvLikeOp() | nn.BatchNormOp() | nn.LayerNormOp() if use.index:
                    return True
                case nn.MatmulLikeOp() if use.index and info(user.rhs).rank == 2:
                    return True
                case nn.AddOp() if is_vector and info(user.result).rank > 1 and info(argument).shape != (1,):
                    return True
    return False
