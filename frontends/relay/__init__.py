"""Relay, the graph language of TVM up to 0.19: its text in all its forms, and `save_json`."""

import re
from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr

from ...dialects import graph
from ...dialects.errors import Place, QuantirError
from ..binding import Binding
from . import ops as ops
from .converters import OPS as OPS
from .importer import Importer
from .syntax import Program


def parse(
    text: str, file: str, binding: Binding | None = None, shapes: Mapping[str, Sequence[int]] | None = None
) -> ModuleOp:
    """`@main` with its helpers inlined. A program without one gives each of its functions."""
    program = _read_program(text, file)
    if not program.functions:
        raise QuantirError("the module holds no Relay function", Place(file))
    functions = []
    for name in ["@main"] if "@main" in program.functions else program.functions:
        function = graph.main(Importer(program, file, binding, shapes or {}).run(program.functions[name]))
        function.detach()
        function.sym_name = StringAttr(name[1:])
        functions.append(function)
    return ModuleOp(functions)


def _read_program(text: str, file: str) -> Program:
    if re.match(r'\s*\{\s*"', text):
        from .saved_json import read_program

        return read_program(text, file)
    from .text import parse_program

    return parse_program(text, file)
