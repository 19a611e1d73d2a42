"""Relay text to a syntax tree."""

import re
from functools import cache
from typing import Any

from lark import Token, Transformer, UnexpectedCharacters, UnexpectedInput, UnexpectedToken, v_args

from ...dialects.errors import Place, QuantirError
from . import syntax
from .grammar import load_parser
from .objects import ObjectGraph
from .syntax import Body, Call, Function, Literal, Node, Program, Reference

_METADATA = re.compile(r"\n[ \t]*#\[metadata\]")
_NOTE = re.compile(r"/\*(?: ty=(.*?))?(?: span=(.*?)(?::\d+:\d+)?)? \*/")
_NUMBER = re.compile(r"(-?(?:inf|nan)|[-+.\deE]+)([fiu]?)(\d*)")
_CONSTANT = re.compile(r"meta\[relay\.Constant\]\[(\d{1,9})\][ \t]*/\* ty=([^=*\n]*?)(?: span=| \*/)")
_KINDS = {"f": "float", "i": "int", "u": "uint"}
_WORDS = {"True": Literal(True, "bool"), "False": Literal(False, "bool"), "None": Literal(None)}
_INFIX = {
    "+": "add",
    "-": "subtract",
    "*": "multiply",
    "/": "divide",
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_CONTINUATIONS = {"PLUS", "MINUS", "STAR", "SLASH", "COMPARISON", "INDEX"}
_TOKENS = {"CLOSE": "')'", "VARIABLE": "a variable", "NAME": "a name", "NUMBER": "a number", "$END": "the end"}


def parse_program(text: str, file: str) -> Program:
    split = _METADATA.search(text)
    code = text[: split.start()] if split else text
    try:
        functions = _parser().parse(code, "program")
    except UnexpectedInput as error:
        raise _syntax_error(error, code, file) from None
    except _Mistake as mistake:
        raise QuantirError(mistake.args[0], Place(file, mistake.args[1].line, mistake.args[1].column)) from None
    if split:
        return Program(functions, ObjectGraph(text[split.end() :], Place(file, code.count("\n") + 2, 1)))
    # Only the first mention of a constant has its type.
    notes = {int(index): parse_type(type) for index, type in _CONSTANT.findall(code)}
    return Program(functions, absent_constants=notes)


def parse_type(text: str) -> syntax.Type:
    """The type in a comment. A comment cannot be wrong, so any other text gives None."""
    try:
        return _parser().parse(text, "type")
    except UnexpectedInput, _Mistake:
        return None


class _Mistake(Exception):
    """A message, and the token or node that it is about."""


def _syntax_error(error: UnexpectedInput, code: str, file: str) -> QuantirError:
    if isinstance(error, UnexpectedToken) and error.token.type != "$END":
        message = f"unexpected '{_bare(error.token)[:40]}'"
        wanted = set(error.accepts or error.expected) - _CONTINUATIONS
        if 0 < len(wanted) <= 4:
            message += f"; expected {' or '.join(sorted(map(_describe, wanted)))}"
    elif isinstance(error, UnexpectedCharacters):
        message = f"unexpected character {error.char!r}"
    else:
        lines = code.rstrip().split("\n")
        return QuantirError("the text ends too early; is it truncated?", Place(file, len(lines), len(lines[-1]) + 1))
    return QuantirError(message, Place(file, error.line, error.column))


def _describe(terminal: str) -> str:
    if terminal in _TOKENS:
        return _TOKENS[terminal]
    pattern = _parser().get_terminal(terminal).pattern
    return f"'{pattern.value}'" if pattern.type == "str" else terminal.lower()


def _bare(token: str) -> str:
    return token.partition("/*")[0].rstrip()


def _at(start: Any, end: str = "") -> dict[str, Any]:
    """The fields of a node that begins at `start`, with what the note in its last token says."""
    fields = {"line": start.line, "column": start.column}
    if note := _NOTE.search(end):
        fields["type"], fields["span"] = note.groups()
    return fields


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    """One method for each rule of the grammar."""

    def program(self, *parts: Any) -> dict[str, Function]:
        if isinstance(body := parts[0], Body):
            free = [value for name, value in body.bindings if not name]
            if isinstance(body.result, Function) and not body.bindings:
                return {"@main": body.result}
            body.bindings = [(name, value) for name, value in body.bindings if name]
            return {"@main": Function([v for v in free if isinstance(v, Reference)], body, **_at(body))}
        functions: dict[str, Function] = {}
        for name, function in parts:
            if functions.setdefault(str(name), function) is not function:
                raise _Mistake(f"{name} is defined twice", name)
        return functions

    def definition(self, name: Token, function: Function) -> tuple[Token, Function]:
        function.line, function.column = name.line or 0, name.column or 0
        return name, function

    def signature(self, _generics: None, *parts: Any) -> Function:
        *parameters, close, result, body = parts
        variables = [parameter for parameter in parameters if isinstance(parameter, Reference)]
        return Function(variables, body, type=result, **_at(close))

    def body(self, *parts: Any) -> Body:
        return Body(parts[:-1], parts[-1], **_at(parts[-1]))

    def binding(self, variable: Token | Reference, value: Node) -> tuple[str, Node]:
        return variable.name if isinstance(variable, Reference) else _bare(variable), value

    def free_variable(self, variable: Reference) -> tuple[str, Node]:
        return "", variable

    def variable(self, token: Token, _device: Any, type: syntax.Type) -> Reference:
        variable = self.reference(token)
        variable.type = type or variable.type
        return variable

    def reference(self, token: Token) -> Reference:
        return Reference(_bare(token), **_at(token, token))

    def infix(self, lhs: Node, operator: Token, rhs: Node) -> Call:
        return Call(_INFIX[operator], [lhs, rhs], {}, **_at(operator))

    def call(self, callee: Node, *parts: Any) -> Call:
        *arguments, close = parts
        operands = [argument for argument in arguments if isinstance(argument, Node)]
        attributes = dict(argument for argument in arguments if not isinstance(argument, Node))
        if len(operands) + len(attributes) < len(arguments):
            raise _Mistake("an attribute is given twice", callee)
        name = callee.callee if isinstance(callee, Call) else None
        return Call(str(name) if isinstance(name, Token) else callee, operands, attributes, **_at(callee, close))

    def attribute(self, key: Token, value: Node) -> tuple[str, Node]:
        return key.strip("\"'"), value

    def item(self, source: Node, index: Token) -> syntax.Item:
        return syntax.Item(source, int(index[1:]), **_at(source))

    def name(self, token: Token) -> Node:
        """A name on its own calls a constructor without fields, such as `Nil`."""
        if word := _WORDS.get(token):
            return Literal(word.value, word.dtype, **_at(token))
        return Call(token, [], {}, **_at(token))

    def number(self, token: Token) -> Literal:
        digits, suffix, bits = _NUMBER.findall(token)[0]
        kind = suffix or ("i" if digits.lstrip("-").isdigit() else "f")
        try:
            value = float(digits) if kind == "f" else int(digits)
        except ValueError:
            raise _Mistake(f"'{token[:40]}' is no number", token) from None
        bits = bits or (64 if not suffix and kind == "i" and not -(2**31) <= value < 2**31 else 32)
        return Literal(value, f"{_KINDS[kind]}{bits}", **_at(token))

    def string(self, token: Token) -> Literal:
        return Literal(token[1:-1], **_at(token))

    def meta(self, token: Token) -> syntax.Meta:
        kind, _, index = _bare(token)[len("meta[") : -1].partition("][")
        return syntax.Meta(kind, int(index), **_at(token, token))

    def unknown(self) -> Literal:
        return Literal("?")

    def array(self, *items: Node) -> syntax.Items:
        return syntax.Items(items, False, **(_at(items[0]) if items else {}))

    def fields(self, *parts: Any) -> syntax.Items:
        return syntax.Items(parts[:-1], True, **_at(parts[0]))

    def group(self, inner: Node, _close: Token | None = None) -> Node:
        return inner.result if isinstance(inner, Body) and not inner.bindings else inner

    function = group

    def mapping(self, *_: Any) -> Literal:
        return Literal(None)

    def conditional(self, condition: Node, _close: Token, then: Node, otherwise: Node) -> syntax.If:
        return syntax.If(condition, then, otherwise, **_at(condition))

    def match(self, keyword: Token, subject: Node, *_: Any) -> Call:
        return Call("match", [subject], {}, **_at(keyword))

    def tensor_type(self, *parts: Any) -> syntax.TensorType:
        return syntax.TensorType(parts[:-2], str(parts[-1]))

    def tuple_type(self, *parts: Any) -> list[syntax.Type]:
        return list(parts[:-1])

    def named_type(self, name: Token, _generics: None) -> syntax.Type:
        return syntax.TensorType((), str(name)) if re.fullmatch(r"bool|(u?int|b?float)\d+", name) else None

    def other_type(self, *_: Any) -> None:
        return None

    generics = clause = other_type

    def dimension(self, token: Token | None = None) -> int | str | None:
        if token is None or token.type != "NUMBER":
            return token and _bare(token)
        if not isinstance(size := self.number(token).value, int):
            raise _Mistake(f"a dimension must be a whole number or ?, not {token}", token)
        return size


@cache
def _parser() -> Any:
    return load_parser(_Builder())
