"""The table of converters, and how a call's operands and attributes reach one.

A converter is a plain function. Its positional parameters are the op's operands and its keyword-only parameters
are the op's attributes, with TVM's names and defaults. The annotations say what each may hold.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, get_args

import numpy as np
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import VerifyException

from ...dialects.dims import Dim, Expr
from ...dialects.errors import suggest
from ...dialects.tensors import ELEMENT_TYPES, DType, require
from ..lowering.unsupported import Unsupported, choose

# Annotations are compared at run time, where a `type` alias would not equal what it stands for.
Value = SSAValue
Values = Sequence[SSAValue]
Ints = Sequence[int]
Dims = Sequence[Dim]
Pairs = Sequence[Sequence[Dim]]

OPS: dict[str, Callable[..., Any]] = {}
"""The converter for each Relay op, by name."""

MAX_FIELDS = 2**16
"""How many tensors a tuple may hold."""

INT32 = np.dtype("int32")
_DTYPES = {dtype.name: dtype for dtype in ELEMENT_TYPES} | {"uint1": np.dtype(bool)}


class Rewriting(partial[Any]):
    """A converter that takes a call's operands and attributes as they are, to make another call of them."""


def converts[Converter: Callable[..., Any]](
    *names: str, table: dict[str, Callable[..., Any]] = OPS, **variants: Any
) -> Callable[[Converter], Converter]:
    """Register a converter. `variants` fix some of its keywords."""

    def register(converter: Converter) -> Converter:
        table.update(dict.fromkeys(names, partial(converter, **variants) if variants else converter))
        return converter

    return register


def forwarding[Converter: Callable[..., Any]](
    target: Callable[..., Any], without: str = ""
) -> Callable[[Converter], Converter]:
    """Give a converter, in the place of its `**rest`, the attributes of the converter that it hands them to."""

    def declare(converter: Converter) -> Converter:
        *own, _ = inspect.signature(converter).parameters.values()
        signature = inspect.Signature([*own, *(p for name, p in _signature(target)[2].items() if name != without)])
        vars(converter)["__signature__"] = signature
        return converter

    return declare


def element(name: Any) -> DType:
    return choose(_DTYPES, str(name), "dtype")


def convert(converter: Callable[..., Any], operands: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
    if isinstance(converter, Rewriting):
        return converter(operands, attributes)
    positional, least, keywords = _signature(converter)
    wanted = least if least == len(positional) else f"{least} to {len(positional)}"
    require(least <= len(operands) <= len(positional), f"takes {wanted} operands, but got {len(operands)}")
    given = {name: value for name, value in attributes.items() if not _is_absent(name, value)}
    for name in given.keys() - keywords.keys():
        raise Unsupported(f"it has no attribute '{name}'{suggest(name, keywords)}")
    for name, parameter in keywords.items():
        require(name in given or parameter.default is not parameter.empty, f"attribute '{name}' is missing")
    arguments = [_checked(parameter, operand) for parameter, operand in zip(positional, operands, strict=False)]
    return converter(*arguments, **{name: _checked(keywords[name], value) for name, value in given.items()})


def _is_absent(name: str, value: Any) -> bool:
    return value is None or (name.endswith("dtype") and isinstance(value, str) and value in ("", "void", "None"))


@cache
def _signature(converter: Callable[..., Any]) -> tuple[list[inspect.Parameter], int, dict[str, inspect.Parameter]]:
    parameters = inspect.signature(converter).parameters.values()
    positional = [parameter for parameter in parameters if parameter.kind is not parameter.KEYWORD_ONLY]
    fixed = getattr(converter, "keywords", ())
    keywords = {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY and p.name not in fixed}
    return positional, sum(parameter.default is parameter.empty for parameter in positional), keywords


class _Kind(NamedTuple):
    description: str
    fits: Callable[[Any], bool]
    cast: Callable[[Any], Any] = lambda value: value


def _instances(*types: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, types)


def _list_of(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list | tuple) and all(map(fits, value))


def _is_integer(value: Any) -> bool:
    return isinstance(value, int) and -(2**63) <= value < 2**63


def _is_dim(value: Any) -> bool:
    return isinstance(value, Expr) or _is_integer(value)


def _one_or_more(fits: Callable[[Any], bool]) -> _Kind:
    return _Kind(
        "a list of integers",
        lambda value: fits(value) or _list_of(fits)(value),
        lambda value: (value,) if fits(value) else tuple(value),
    )


_KINDS: dict[Any, _Kind] = {
    Value: _Kind("a tensor", _instances(SSAValue)),
    Values: _Kind("a tuple of tensors", lambda value: _list_of(_instances(SSAValue))(value) and len(value) > 0),
    int: _Kind("an integer", _is_integer),
    float: _Kind("a number", lambda value: isinstance(value, float) or _is_integer(value), float),
    bool: _Kind("True or False", _is_integer, bool),
    str: _Kind("a string", _instances(str)),
    DType: _Kind("an element type", _instances(str), element),
    Ints: _one_or_more(_is_integer),
    Dims: _one_or_more(_is_dim),
    Pairs: _Kind("a list of pairs", _list_of(lambda pair: _list_of(_is_dim)(pair) and len(pair) == 2)),
    Any: _Kind("anything", lambda value: True),
}


def _checked(parameter: inspect.Parameter, value: Any) -> Any:
    kinds = [_KINDS[a] for a in (parameter.annotation, *get_args(parameter.annotation)) if a in _KINDS]
    for kind in kinds[:1] if parameter.annotation in _KINDS else kinds:
        if kind.fits(value):
            return kind.cast(value)
    raise VerifyException(f"'{parameter.name}' must be {kinds[0].description}")
