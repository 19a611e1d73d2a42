"""Source names and places, kept in locations so that they survive rewrites and never affect `cse`.

A tensor with the names a and b, defined on line 3, is `loc("a"("b"("model.relay":3:1)))`.
"""

from collections.abc import Iterable
from functools import lru_cache

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FileLineColLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from .errors import Place, QuantirError

NAME = "nn.name"
MOST_NAMES = 32
"""Of one tensor. A rewrite may merge thousands of ops, and each name nests the location deeper."""


def location(names: Iterable[str] = (), place: Place | None = None) -> LocationAttr:
    result = _place_location(place)
    for name in reversed(list(dict.fromkeys(names))[:MOST_NAMES]):
        result = NameLoc(StringAttr(name), NoneAttr() if isinstance(result, UnknownLoc) else result)
    return result


@lru_cache(maxsize=16)
def _place_location(place: Place | None) -> LocationAttr:
    """Cached, since all the ops that replace one share its place."""
    return FileLineColLoc(StringAttr(place.file), IntAttr(place.line), IntAttr(place.column)) if place else UnknownLoc()


def read_location(op: Operation) -> tuple[list[str], Place | None]:
    names, rest = [], op.location
    while isinstance(rest, NameLoc):
        names.append(rest.desc.data)
        rest = rest.location
    if isinstance(rest, FileLineColLoc):
        return names, Place(rest.filename.data, rest.line.data, rest.column.data)
    return names, None


def names_of(value: SSAValue) -> list[str]:
    """Every name that the source gave this tensor, the most telling first."""
    if isinstance(value, OpResult):
        return read_location(value.op)[0]
    if isinstance(value, BlockArgument) and isinstance(function := value.block.parent_op(), FuncOp):
        return [_port_name(function.arg_attrs, value.index) or value.name_hint or f"arg{value.index}"]
    return []


def name_of(value: SSAValue) -> str | None:
    return next(iter(names_of(value)), None)


def add_names(value: SSAValue, names: Iterable[str], place: Place | None = None) -> None:
    """Give an op's result more names, and a place if it has none. An input keeps the one name that it has."""
    if isinstance(value, OpResult):
        own_names, own_place = read_location(value.op)
        if (names := list(names)) or (place and not own_place):
            value.op.location = location([*own_names, *names], own_place or place)


def input_names(function: FuncOp) -> list[str]:
    return [names_of(argument)[0] for argument in function.args]


def output_names(function: FuncOp) -> list[str]:
    count = len(function.function_type.outputs)
    return [_port_name(function.res_attrs, index) or f"out{index}" for index in range(count)]


def port_attributes(names: Iterable[str | None]) -> ArrayAttr[DictionaryAttr] | None:
    """The `arg_attrs` or `res_attrs` that name a function's inputs or outputs."""
    ports = [DictionaryAttr({NAME: StringAttr(name)} if name else {}) for name in names]
    return ArrayAttr(ports) if any(port.data for port in ports) else None


def error_at(op: Operation, message: str) -> QuantirError:
    """An error that names the op, its tensor and its place in the source."""
    names, place = read_location(op)
    return QuantirError(f"{op.name}{f' {names[0]!r}' if names else ''}: {message}", place)


def _port_name(ports: ArrayAttr[DictionaryAttr] | None, index: int) -> str | None:
    name = ports.data[index].data.get(NAME) if ports and index < len(ports) else None
    return name.data if isinstance(name, StringAttr) else None
