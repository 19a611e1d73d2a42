"""The Ascend export: every constant in `NAME.safetensors`, and the graph, op by op, in `NAME.json`."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from ..dialects import graph, nn, quant
from ..dialects.base import TensorOp
from ..dialects.errors import QuantirError
from ..dialects.names import error_at, input_names, name_of, output_names
from ..dialects.nn.build import array_of
from ..dialects.tensors import Array, info
from .files import replacing

FORMAT = 1
SUFFIXES = ".safetensors", ".json"
_REMEDY = "quantize the model with --target ascend"


def write(module: ModuleOp, path: Path) -> None:
    function = graph.main(module).clone()
    graph.remove_dead_ops(function)
    ops = list(function.body.block.ops)[:-1]
    for op in ops:
        if isinstance(op, quant.AccumulatingOp):
            raise error_at(op, f"Ascend's layers end in packed words; {_REMEDY}")
        if isinstance(op, nn.OpaqueOp) or not isinstance(op, TensorOp):
            raise error_at(op, "cannot be exported; cut it off with `quantir prune`")
    if not any(isinstance(op, quant.PackedOp | quant.TransQuantParamOp) for op in ops):
        raise QuantirError(f"the model has no layer with packed words; {_REMEDY}")

    stem = path.with_suffix("") if path.suffix in SUFFIXES else path
    tensor_file, graph_file = (Path(f"{stem}{suffix}") for suffix in SUFFIXES)
    listing = _Listing()
    inputs = [listing.define(value, name) for value, name in zip(function.args, input_names(function), strict=True)]
    nodes = [listing.node(op) for op in ops if isinstance(op, TensorOp) and not isinstance(op, nn.ConstantOp)]
    outputs = [
        _describe(value, name) | {"tensor": listing.name(value, name)}
        for value, name in zip(graph.outputs(function), output_names(function), strict=True)
    ]
    document = {"format": FORMAT, "tensors": tensor_file.name, "inputs": inputs, "outputs": outputs, "nodes": nodes}
    with replacing(graph_file) as graph_scratch, replacing(tensor_file) as tensor_scratch:
        from safetensors.numpy import save

        graph_scratch.write_text(json.dumps(document, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
        tensor_scratch.write_bytes(save(listing.arrays))


class _Listing:
    """Gives each tensor a name of its own, and collects the constants."""

    def __init__(self) -> None:
        self.names: dict[SSAValue, str] = {}
        self.arrays: dict[str, Array] = {}
        self._counts = {"__metadata__": 0}  # safetensors keeps this key for itself

    def _fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._counts:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._counts[name] = 0
        return name

    def _store(self, wanted: str, array: Array) -> str:
        name = self._fresh(wanted)
        self.arrays[name] = np.array(array, order="C", copy=None)
        return name

    def define(self, value: SSAValue, wanted: str) -> dict[str, Any]:
        self.names[value] = self._fresh(wanted)
        return _describe(value, self.names[value])

    def name(self, value: SSAValue, wanted: str) -> str:
        if value not in self.names:
            self.names[value] = self._store(wanted, np.asarray(array_of(value)))
        return self.names[value]

    def node(self, op: TensorOp) -> dict[str, Any]:
        is_layer = isinstance(op, quant.PackedOp)
        label = (name_of(op.operands[1]) if is_layer and array_of(op.operands[1]) is not None else None) or ""
        result = self.define(
            op.result, label.removesuffix(".weight") or name_of(op.result) or op.name.partition(".")[2]
        )
        attributes = {name: _plain(getattr(op, name)) for name in op.parameters()}
        node: dict[str, Any] = {"op": op.name, "result": result, "attributes": attributes}
        if isinstance(op, quant.PackedOp):
            return node | self._layer(op, result["name"], attributes)
        names = [self.name(value, name_of(value) or f"{result['name']}.{i}") for i, value in enumerate(op.operands)]
        return node | {"operands": names}

    def _layer(self, op: quant.PackedOp, layer: str, attributes: dict[str, Any]) -> dict[str, Any]:
        roles = ["input", "weight", *["ends"] * isinstance(op, quant.AscendGroupedMatmulOp), "words", "bias"]
        tensors = {}
        for role, value in zip(roles, op.operands, strict=False):
            if (array := array_of(value)) is None:
                tensors[role] = self.names[value]
                continue
            if role == "weight" and attributes.get("transpose_rhs"):
                array, attributes["transpose_rhs"] = array.mT, False  # npu_quant_matmul takes [k, n]
            tensors[role] = self._store(f"{layer}.{role}", array)
        operands = list(tensors.values())
        if op.input_scale:
            tensors["input_scale"] = self._store(f"{layer}.input_scale", np.array([op.input_scale], np.float32))
        tensors["input_zero_point"] = self._store(f"{layer}.input_zero_point", np.array([op.input_zero_point], np.int8))
        return {"operands": operands, "layer": tensors}


def _describe(value: SSAValue, name: str) -> dict[str, Any]:
    return {"name": name, "dtype": info(value).dtype.name, "shape": _plain(info(value).shape)}


def _plain(value: Any) -> Any:
    """JSON has no infinity, element type or dynamic size; those become text."""
    if isinstance(value, tuple):
        return list(map(_plain, value))
    is_plain = value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else str(value)
