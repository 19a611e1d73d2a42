"""MLIR text that reads back as the same model, whatever its names and constants hold."""

import io
import re
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.dialects.func import Func
from xdsl.ir import BlockArgument, Dialect, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition
from xdsl.parser import Parser
from xdsl.printer import Printer, SSANameState
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.mlir_lexer import MLIRLexer

from . import cpu, graph, nn, quant  # noqa: F401  (importing a dialect defines its ops)
from .base import OPS, TensorOp, dialect_of
from .dense import dense_text
from .errors import Place, QuantirError, suggest
from .names import location, name_of, read_location
from .tensors import Array

# xDSL's own pattern takes exponential time on a string that is not closed.
MLIRLexer._unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')


@irdl_op_definition
class _ArithConstant(IRDLOperation):
    """Reads MLIR's usual spelling of a constant as ours."""

    name = "arith.constant"

    @classmethod
    def parse(cls, parser: Parser) -> Any:
        return nn.ConstantOp.parse(parser)


def make_context() -> Context:
    """A context with every op defined so far, a user's own included."""
    context = Context()
    for dialect in (Builtin, Func, cpu.CPU, Dialect("arith", [_ArithConstant])):
        context.load_dialect(dialect)
    for name in {op.dialect_name() for op in OPS.values()} - {cpu.CPU.name}:
        context.load_dialect(dialect_of(name))
    return context


class TextParser(Parser):
    """Gives each op its line, and reads any string as text. `stored` collects constants whose data is elsewhere."""

    def __init__(self, text: str, file: str, context: Context | None = None, first_line: int = 1) -> None:
        self.file, self.first_line = file, first_line
        self.line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self.stored: list[tuple[nn.ConstantOp, str]] = []
        super().__init__(context or make_context(), text, file)

    def place(self, position: int) -> Place:
        line = bisect_right(self.line_starts, position) - 1
        return Place(self.file, line + self.first_line, position - self.line_starts[line] + 1)

    def parse_operation(self) -> Operation:
        place = self.place(self.pos)
        op = super().parse_operation()
        names, own_place = read_location(op)
        op.location = location(names, own_place or place)
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        try:
            return super()._get_op_by_name(name)
        except ParseError:
            self.raise_error(f"unknown op '{name}'{suggest(name, OPS)}", self.pos - 1)

    def parse_optional_str_literal(self) -> str | None:
        if (escaped := super().parse_optional_bytes_literal()) is not None:
            return escaped.decode(errors="replace")
        return super().parse_optional_str_literal()

    def parse_optional_bytes_literal(self) -> None:
        return None


def parse_with_stored(
    text: str, file: str = "<text>", context: Context | None = None, first_line: int = 1
) -> tuple[ModuleOp, list[tuple[nn.ConstantOp, str]]]:
    """The verified module, and the constants that still wait for their data, each with its key."""
    parser = TextParser.__new__(TextParser)
    try:
        parser.__init__(text, file, context, first_line)
        module = parser.parse_module()
    except ParseError as error:
        raise QuantirError(error.msg, parser.place(error.span.start)) from None
    except RecursionError:
        raise QuantirError("the text is nested too deeply", parser.place(parser.pos)) from None
    except (DiagnosticException, ValueError, OverflowError, AssertionError, NotImplementedError) as error:
        # xDSL checks builtin attributes as it builds them, outside its parser's own errors.
        raise QuantirError(str(error) or "malformed text", parser.place(parser.pos)) from None
    graph.verify(module)
    return module, parser.stored


def parse_text(text: str, file: str = "<text>") -> ModuleOp:
    module, stored = parse_with_stored(text, file)
    if stored:
        raise QuantirError("the text keeps its constants in a weights file; open it by its path", Place(file))
    return module


class _Spellings(SSANameState):
    """Calls an argument by its name in the model, in characters that always parse."""

    def get_ssa_value_name_spelling(self, value: SSAValue) -> str:
        if value not in self._ssa_value_spellings:
            hint = (name_of(value) if isinstance(value, BlockArgument) else None) or value.name_hint
            stem = re.sub(r"^(?=\d)|[^A-Za-z0-9]", "_", hint)
            self._ssa_value_spellings[value] = self._ssa_allocators[-1].allocate(stem)
        return self._ssa_value_spellings[value]


class TextPrinter(Printer):
    """Keeps non-ASCII names readable."""

    def __init__(self, stream: Any, constant_text: Callable[[Array], str], **options: Any) -> None:
        super().__init__(stream=stream, **options)
        self.constant_text, self.ssa_name_state = constant_text, _Spellings()

    def print_string_literal(self, string: str) -> None:
        def escaped(character: str) -> str:
            if character.isprintable() and character not in '"\\':
                return character
            return "".join(f"\\{byte:02X}" for byte in character.encode(errors="replace"))

        self.print_string(f'"{"".join(map(escaped, string))}"')

    def print_op_with_default_format(self, op: Operation) -> None:
        super().print_op_with_default_format(op)
        if isinstance(op, TensorOp) and not self.print_debuginfo and (names := read_location(op)[0]):
            self.print_string(" ")
            self.print_attribute(location(names))


def print_text(
    module: Operation,
    constant_text: Callable[[Array], str] = dense_text,
    generic: bool = False,
    places: bool = False,
) -> str:
    """`constant_text` spells each constant: `dense<...>`, `stored<"key">` or `elided`."""
    stream = io.StringIO()
    TextPrinter(stream, constant_text, print_generic_format=generic, print_debuginfo=places).print_op(module)
    return stream.getvalue() + "\n"
