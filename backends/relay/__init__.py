"""Relay text with its metadata, as TVM 0.19's parser reads it."""

import os

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects import graph
from ..expansion import translate
from ..files import replacing
from . import ops as ops
from . import qnn as qnn
from .writer import EMITTERS, Writer


def write(module: ModuleOp, path: str | os.PathLike[str]) -> None:
    function = graph.main(module).clone()
    writer = Writer(function)

    def emit(op: Operation) -> bool:
        return type(op) in EMITTERS and writer.bind(op.results[0], EMITTERS[type(op)](writer, op))

    translate(function, emit, "Relay")
    with replacing(path) as scratch, scratch.open("w", encoding="ascii") as file:
        file.write(writer.program())
        writer.metadata.write(file)
