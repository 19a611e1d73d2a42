"""From arguments to output: read each model, run the pipeline on it, and write or report."""

import inspect
import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from ...api import loading
from ...dialects.base import OPS
from ...dialects.errors import Place, QuantirError
from ...dialects.text import parse_text, print_text
from ...passes.pipelines.parsing import options_of, parse_pipeline
from ...passes.pipelines.registry import Registry, description_of, promise_of
from ..shape_option import parse_shapes
from .arguments import parse_arguments
from .diagnostics import unmet
from .running import PassRunner, render

STDIN = "<stdin>"
SEPARATOR = "// -----\n"


def run(words: Sequence[str]) -> int:
    """The exit status."""
    try:
        arguments, registry = parse_arguments(words)
        if information := "\n".join(_information(arguments, registry)):
            print(information)
            return 0
        return Driver(arguments, registry).run()
    except QuantirError as error:
        _report(error)
        return 1


class Driver:
    def __init__(self, arguments: Namespace, registry: Registry) -> None:
        self.arguments, self.runner = arguments, PassRunner(arguments)
        self.file = STDIN if arguments.file == "-" else arguments.file
        try:
            self.shapes = parse_shapes(arguments.shapes) or None
            self.passes = [step for text in arguments.steps for step in parse_pipeline(text, registry)]
        except QuantirError as error:
            _report(error)
            sys.exit(2)

    def run(self) -> int:
        modules: list[ModuleOp | None] = []
        faults: list[QuantirError] = []
        for text, first_line in self._parts():
            try:
                module, error = self._transform(text, first_line), None
            except QuantirError as raised:
                module, error = None, raised
            modules.append(module)
            if self.arguments.verify_diagnostics:
                faults += unmet(text or "", self.file, first_line, error)
            elif error:
                faults.append(error)
        for fault in faults:
            _report(fault)
        if not faults or self.arguments.output_file == "-":
            with self.runner.timed("(print)"):
                self._write(modules)
        if self.arguments.timing:
            self.runner.report_times()
        return 1 if faults else 0

    def _parts(self) -> Iterator[tuple[str | None, int]]:
        """Each model's text and first line. A file whose text is not needed here is left to `load`."""
        arguments = self.arguments
        if self.file != STDIN and not arguments.split and not arguments.verify_diagnostics:
            yield None, 1
            return
        text, line = self._read_text(), 1
        for part in re.split(r"(?m)^[ \t]*// -{5,}[ \t\r]*$", text) if arguments.split else [text]:
            yield part, line
            line += part.count("\n")

    def _read_text(self) -> str:
        try:
            return (sys.stdin.buffer.read() if self.file == STDIN else Path(self.file).read_bytes()).decode("utf-8-sig")
        except OSError as error:
            raise QuantirError(f"cannot read the file: {error.strerror}", Place(self.file)) from None
        except UnicodeDecodeError:
            raise QuantirError("expected Relay or MLIR text in UTF-8", Place(self.file)) from None

    def _transform(self, text: str | None, first_line: int) -> ModuleOp:
        with self.runner.timed("(parse)"):
            if text is None:
                module = loading.load(self.file, self.arguments.params, self.shapes)
            else:
                module = loading.parse(text, self.file, first_line, self.arguments.params, self.shapes)
        self.runner.run(self.passes, module)
        if self.arguments.roundtrip:
            for generic in (False, True):
                printed = print_text(module, generic=generic)
                if print_text(parse_text(printed, "<printed>"), generic=generic) != printed:
                    raise QuantirError("the printed IR parses back to something else", Place(self.file))
        return module

    def _write(self, modules: Sequence[ModuleOp | None]) -> None:
        arguments, output = self.arguments, self.arguments.output_file
        is_plain = not arguments.generic and not arguments.places and arguments.elide is None
        if output.endswith(".mlir") and is_plain and len(modules) == 1 and modules[0]:
            from ...api.saving import save

            save(modules[0], output)
            return
        data = SEPARATOR.join(render(module, arguments) if module else "" for module in modules).encode()
        if output == "-":
            sys.stdout.buffer.write(data)
            sys.stdout.flush()
        else:
            from ...backends.files import replacing

            with replacing(output) as scratch:
                scratch.write_bytes(data)


def _report(error: QuantirError) -> None:
    print(f"{error.place or 'quantir-opt'}: error: {error.message}", file=sys.stderr)


def _information(arguments: Namespace, registry: Registry) -> Iterator[str]:
    if arguments.version:
        from importlib.metadata import version

        yield f"quantir-opt {version('quantir')} (xDSL {version('xdsl')})"
    if arguments.show_dialects:
        for dialect, names in groupby(sorted(OPS), lambda name: name.partition(".")[0]):
            yield f"{dialect}: {', '.join(name.partition('.')[2] for name in names)}"
    for name, load in registry.items() if arguments.list_passes else ():
        summary = " ".join(inspect.cleandoc(description_of(load())).split("\n\n")[0].split())
        yield f"{name} [{promise_of(load())}]\n    {summary}".rstrip()
        yield from (f"      {option}" for option in options_of(load()))
