"""Pipeline text, as xdsl-opt or mlir-opt spell it: `a,b{size=3 file=data/x.npz}` or `builtin.module(a,b)`.

An option's type decides how its text is read, so `99` is a float where one is wanted and a path needs no quotes.
"""

import dataclasses
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from xdsl.passes import ModulePass

from ...dialects.errors import QuantirError, suggest
from .registry import Registry

_ELEMENT = re.compile(
    r"""\s*(?:
        (?P<opens>(?:builtin\.module|func\.func|any)\s*\()
      | (?P<closes>\))
      | (?P<name>[\w.-]+)\s*(?:\{(?P<options>(?:[^}"']|"[^"]*"|'[^']*')*)\})?\s*(?=[,)]|$)
      | ,
    )\s*""",
    re.VERBOSE,
)
_FLAGS = {"": True, "true": True, "1": True, "false": False, "0": False}
_SCALARS: dict[Any, tuple[str, Callable[[str], Any]]] = {
    NoneType: ("none", lambda text: {"": None, "none": None}[text.lower()]),
    bool: ("true or false", lambda text: _FLAGS[text.lower()]),
    int: ("an integer", int),
    float: ("a number", float),
    Path: ("a path", Path),
    str: ("text", str),
}


class Option(NamedTuple):
    name: str
    type: Any
    default: Any

    @property
    def is_required(self) -> bool:
        return self.default is dataclasses.MISSING

    def __str__(self) -> str:
        shown = ",".join(map(str, self.default)) if isinstance(self.default, tuple) else str(self.default)
        shown = shown.lower() if isinstance(self.default, bool) else shown
        tail = " (required)" if self.is_required else "" if self.default is None or not shown else f" (default {shown})"
        return f"{self.name.replace('_', '-')}: {_describe(self.type)}{tail}"


def options_of(kind: type[ModulePass]) -> list[Option]:
    """The fields of a pass that text can give."""
    fields = [field for field in dataclasses.fields(kind) if field.init and field.name != "name"]
    types = get_type_hints(kind) if any(isinstance(field.type, str) for field in fields) else {}
    options = []
    for field in fields:
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        options.append(Option(field.name, types.get(field.name, field.type), default))
    return [option for option in options if _choices(option.type)]


def parse_pipeline(text: str, registry: Registry) -> list[ModulePass]:
    passes, position, depth = [], 0, 0
    while position < len(text.rstrip()):
        element = _ELEMENT.match(text, position)
        if not element or (element["closes"] and not depth):
            raise QuantirError(f"cannot read the pipeline from '{text[position:]}' on; write a,b{{option=value}}")
        depth += bool(element["opens"]) - bool(element["closes"])
        if element["name"]:
            passes.append(make_pass(element["name"], element["options"] or "", registry))
        position = element.end()
    if depth:
        raise QuantirError("the pipeline lacks a closing ')'")
    return passes


def make_pass(name: str, options: str, registry: Registry) -> ModulePass:
    if name not in registry:
        raise QuantirError(f"there is no pass '{name}'{suggest(name, registry) or '; see --list-passes'}")
    kind = registry[name]()
    known = {option.name.replace("_", "-"): option for option in options_of(kind)}
    values = {}
    for key, text in _split_options(name, options):
        if (option := known.get(key.replace("_", "-"))) is None:
            remedy = suggest(key, known) or f"; it takes {', '.join(known) or 'none'}"
            raise QuantirError(f"{name} has no option '{key}'{remedy}")
        if option.name in values:
            raise QuantirError(f"{name}: option '{key}' is given twice")
        try:
            values[option.name] = _convert(text, option.type)
        except ValueError:
            raise QuantirError(f"{name}: option '{key}' must be {_describe(option.type)}, not '{text}'") from None
    for key, option in known.items():
        if option.is_required and option.name not in values:
            raise QuantirError(f"{name} needs an option: write {name}{{{key}=...}}")
    return kind(**values)


def _split_options(name: str, options: str) -> list[tuple[str, ...]]:
    lexer = shlex.shlex(options, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    try:
        return [word.removesuffix(",").partition("=")[::2] for word in lexer]
    except ValueError:
        raise QuantirError(f"{name}: a quotation mark in its options is not closed") from None


def _choices(type: Any) -> list[Any]:
    """The members of a union that text can spell, the narrowest first."""
    members = get_args(type) if get_origin(type) in (Union, UnionType) else [str if type is Any else type]
    compound = [member for member in members if get_origin(member) in (Literal, tuple)]
    scalars = [scalar for scalar in _SCALARS if scalar in members or (scalar is str and Any in members)]
    return [] if scalars == [NoneType] and not compound else scalars[:-1] + compound + scalars[-1:]


def _convert(text: str, type: Any) -> Any:
    choices = _choices(type)
    # Empty text is an empty list or a set flag before it is none.
    for choice in sorted(choices, key=lambda choice: (choice is NoneType) == (not text)):
        with suppress(KeyError, ValueError):
            if get_origin(choice) is Literal:
                return {str(value): value for value in get_args(choice)}[text]
            if get_origin(choice) is tuple:
                items = text.removeprefix("[").removesuffix("]")
                return tuple(_convert(item, get_args(choice)[0]) for item in items.split(",") if items)
            return _SCALARS[choice][1](text)
    raise ValueError(text)


def _describe(type: Any) -> str:
    def one(choice: Any) -> str:
        if get_origin(choice) is Literal:
            return " or ".join(map(str, get_args(choice)))
        return f"a list, each {_describe(get_args(choice)[0])}" if get_origin(choice) else _SCALARS[choice][0]

    return " or ".join(one(choice) for choice in _choices(type) if choice is not NoneType)
