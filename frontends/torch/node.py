"""One call of an op in an exported program: its arguments, and its results as torch declares them."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

from xdsl.ir import SSAValue

from ...dialects import nn
from ...dialects.base import as_value
from ...dialects.nn import build
from ...dialects.tensors import Tensor, may_match
from ..lowering.unsupported import Unsupported, support
from .aliasing import Origin, Variable
from .ops import OPS, op_key
from .ops.movement import MAY_COPY, UNSUPPORTED_VIEWS, VIEWS
from .schema import Json, Sizes

_IMPLIED = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "implicit"}
"""Arguments that mean nothing here, or that the result's type says again."""

_signature = cache(inspect.signature)


def tensor_names(argument: Json) -> Iterator[str]:
    ((kind, value),) = argument.items()
    if kind in ("as_tensor", "as_tensors"):
        yield from (item["name"] for item in (value if kind == "as_tensors" else [value]))
    elif kind in ("as_optional_tensor", "as_optional_tensors"):
        yield from (name for item in (value if kind.endswith("s") else [value]) for name in tensor_names(item))


def result_names(node: Json) -> list[str]:
    return [name for output in node["outputs"] for name in tensor_names(output)]


class Node:
    """One call of an op."""

    def __init__(self, json: Json, graph: Json, sizes: Sizes, variables: Mapping[str, Variable]) -> None:
        self.json, self.graph, self.sizes = json, graph, sizes
        self.op: str = json["target"].removeprefix("torch.ops.").removesuffix(".default")
        self.key, self.results = op_key(self.op), result_names(json)
        self.operand_names = [name for input in json["inputs"] for name in tensor_names(input["arg"])]
        self.operands = [variables[name] for name in self.operand_names]
        self.values = [operand.read() for operand in self.operands]
        self.declared: list[Tensor | None] = [None] * len(self.results)
        self.reason = ""
        try:
            self.declared = [sizes.tensor(graph["tensor_values"][name]) for name in self.results]
        except Unsupported as reason:
            self.reason = str(reason)

    def convert(self, first: SSAValue | None = None) -> list[SSAValue]:
        """The results, with `first` in the place of the first operand if it is given."""
        support(not self.reason, self.reason)
        tensors = dict(zip(self.operand_names, self.values, strict=True))
        tensors.update({} if first is None else {self.operand_names[0]: first})
        positional: list[Any] = []
        keywords: dict[str, Any] = {}
        for input in self.json["inputs"]:
            if input["name"] not in _IMPLIED and input["kind"] == 1:
                positional.append(self._argument(input["arg"], tensors))
            elif input["name"] not in _IMPLIED:
                keywords[input["name"]] = self._argument(input["arg"], tensors)
        try:
            _signature(OPS[self.key]).bind(self.declared[0], *positional, **keywords)
        except TypeError:
            raise Unsupported("this overload takes other arguments") from None
        made = OPS[self.key](self.declared[0], *positional, **keywords)
        results = []
        for result, declared in zip(made if isinstance(made, Sequence) else [made], self.declared, strict=False):
            if declared is not None:
                shape = build.shape_of(as_value(result))
                support(may_match(shape, declared.shape), f"it gives shape {list(declared.shape)} in torch")
                results.append(build.cast(result, declared.dtype))
        return results

    def origin(self, index: int, result: SSAValue) -> Origin | None:
        """How result `index` shares memory with the first operand, if it may."""
        if isinstance(opaque := result.owner, nn.OpaqueOp):
            may_be_view = self.key in VIEWS | UNSUPPORTED_VIEWS
            return (
                Origin(self.operands[0], lambda parent: opaque.rebuilt(parent).result, lambda: True)
                if may_be_view
                else None
            )
        if self.key not in VIEWS:
            return None
        return Origin(self.operands[0], lambda parent: self.convert(parent)[index], partial(self._is_shared, index))

    def _is_shared(self, index: int) -> bool:
        if self.key not in MAY_COPY:
            return True
        source, result = (self.graph["tensor_values"][name] for name in (self.operand_names[0], self.results[index]))
        asks_for_copy = any(input["name"] == "copy" and input["arg"]["as_bool"] for input in self.json["inputs"])
        is_repacked = self.sizes.is_contiguous(result) != self.sizes.is_contiguous(source) and (
            self.key == "to" or self.sizes.is_contiguous(result)
        )
        return source["dtype"] == result["dtype"] and not asks_for_copy and not is_repacked

    def _argument(self, argument: Json, tensors: Mapping[str, SSAValue]) -> Any:
        ((kind, value),) = argument.items()
        match kind:
            case "as_tensor":
                return tensors[value["name"]]
            case "as_none" | "as_device" | "as_layout":
                return None
            case "as_float":
                return float(value)
            case "as_int" | "as_bool" | "as_string" | "as_scalar_type":
                return value
            case "as_name":
                support(value in self.graph["sym_int_values"], "a number is computed at run time")
                return self.sizes.size(self.graph["sym_int_values"][value])
            case "as_sym_int" | "as_sym_float" | "as_sym_bool" | "as_optional_tensor":
                return self._argument(value, tensors)
        support(isinstance(value, list), f"an argument is of the kind {kind!r}")
        return [self._argument({kind.removesuffix("s"): item}, tensors) for item in value]
