"""A Relax module of plain operators, which `tvm.ir.load_json` opens and TVM compiles for any of its targets."""

import os

import tvm
from xdsl.dialects.builtin import ModuleOp

from ...dialects import graph
from ..expansion import translate
from ..files import replacing
from .builder import Builder
from .object_graph import dump
from .ops import EMITTERS


def to_relax(module: ModuleOp) -> tvm.IRModule:
    function = graph.main(module).clone()
    builder = Builder(function)
    with builder.blocks.function("main", builder.parameters):
        translate(function, lambda op: type(op) in EMITTERS and builder.emit(op, EMITTERS[type(op)]), "Relax")
        outputs = [builder.expression(output) for output in graph.outputs(function)]
        builder.blocks.emit_func_output(outputs[0] if len(outputs) == 1 else outputs)
    return builder.blocks.get()


def write(module: ModuleOp, path: str | os.PathLike[str]) -> None:
    irmodule = to_relax(module)
    with replacing(path) as scratch, scratch.open("w", encoding="ascii") as file:
        dump(irmodule, file)
