"""A torch module in memory, traced by `torch.export` and read in the same schema as a `.pt2` file."""

import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch._export.serde import serialize
from torch.export import ExportedProgram
from xdsl.dialects.builtin import ModuleOp

from ...dialects.errors import QuantirError
from ...dialects.tensors import Array
from .ops import OPS, op_key
from .program import import_program


def trace(module: torch.nn.Module, inputs: Any, dynamic_shapes: Any) -> ExportedProgram:
    if not isinstance(module, torch.nn.Module):
        raise QuantirError(f"from_torch takes a torch.nn.Module or an ExportedProgram, not {type(module).__name__}")
    keywords = dict(inputs) if isinstance(inputs, Mapping) else None
    arguments = () if keywords is not None else tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    try:
        with _evaluating(module):
            return torch.export.export(module, arguments, keywords, dynamic_shapes=dynamic_shapes)
    except Exception as error:
        hint = "\nIn the example inputs, each dynamic dimension must have a size of 2 or more." * bool(dynamic_shapes)
        raise QuantirError(f"torch.export cannot trace the module: {str(error).strip()}{hint}") from error


def read_program(program: ExportedProgram) -> ModuleOp:
    program = _decomposed(program)
    serializer = serialize.GraphModuleSerializer(program.graph_signature, [])
    try:
        graph = serializer.serialize_graph(program.graph_module)
        signature = serializer.serialize_signature(program.graph_signature)
    except serialize.SerializeError as error:
        raise QuantirError(f"torch cannot serialize the program: {str(error).splitlines()[0]}") from error
    tensors: dict[str, Any] = {**program.state_dict, **program.constants}

    def tensor(name: str) -> Array:
        source = tensors[name].detach()
        is_half = source.dtype in (torch.float16, torch.bfloat16)
        # A copy, since the caller may go on training.
        return source.to("cpu", torch.float32 if is_half else None, copy=True).numpy()

    return import_program(json.loads(serialize._to_json_bytes({"graph": graph, "signature": signature})), tensor)


def _decomposed(program: ExportedProgram) -> ExportedProgram:
    """The program with each op that the table lacks in terms of simpler ones, where torch knows how."""
    modules = [module for module in program.graph_module.modules() if isinstance(module, torch.fx.GraphModule)]
    nodes = [node for module in modules for node in module.graph.nodes]
    makes_tensors = (node for node in nodes if isinstance(node.meta.get("val"), torch.Tensor | tuple | list))
    targets = {node.target for node in makes_tensors if isinstance(node.target, torch._ops.OpOverload)}
    if all(op_key(str(target)) in OPS for target in targets):
        return program
    table = {op: rule for op, rule in torch.export.default_decompositions().items() if op_key(str(op)) not in OPS}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return program.run_decompositions(table)


@contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode
