"""Relay, the graph language of TVM up to 0.19: its text in all its forms, and `save_json`."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr

from ...dialects import graph
from ...dialects.errors import Place, QuantirError
from ..binding import Binding
from . import ops as ops
from .converters import OPS as OPS
from .importer import Importer
from .syntax import Program

type Shapes = Mapping[str, Sequence[int]]


def read_text(source: str, file: str, binding: Binding | None = None, shapes: Shapes | None = None) -> ModuleOp:
    from .text import parse_program

    return _imported(parse_program(source, file), file, binding, shapes)


def read_json(source: str, file: str, binding: Binding | None = None, shapes: Shapes | None = None) -> ModuleOp:
    from .saved_json import read_program

    return _imported(read_program(source, file), file, binding, shapes)


def _imported(program: Program, file: str, binding: Binding | None, shapes: Shapes | None) -> ModuleOp:
    """`@main` with its helpers inlined. A program without one gives each of its functions."""
    if not program.functions:
        raise QuantirError("the module holds no Relay function", Place(file))
    functions = []
    for name in ["@main"] if "@main" in program.functions else program.functions:
        function = graph.main(Importer(program, file, binding, shapes or {}).run(program.functions[name]))
        function.detach()
        function.sym_name = StringAttr(name[1:])
        functions.append(function)
    return ModuleOp(functions)
