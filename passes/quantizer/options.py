"""Checking an option's value against its declared type."""

from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, get_args, get_origin

from ...dialects.errors import QuantirError, suggest

_KINDS: dict[type, tuple[type, str]] = {
    bool: (bool, "true or false"),
    int: (Integral, "an integer"),
    float: (Real, "a number"),
    str: (str, "a string"),
}


def checked(name: str, value: Any, declared: Any) -> Any:
    origin, arguments = get_origin(declared), get_args(declared)
    if origin is UnionType:
        return None if value is None else checked(name, value, arguments[0])
    if origin is Literal:
        if value not in arguments:
            hint = suggest(str(value), arguments) or f"; choose from {', '.join(arguments)}"
            raise QuantirError(f"option '{name}' cannot be {value!r}{hint}")
        return value
    if origin is tuple:
        if not isinstance(value, list | tuple | None):
            raise QuantirError(f"option '{name}' must be a list, but is {value!r}")
        return tuple(checked(name, item, arguments[0]) for item in value or ())
    accepted, description = _KINDS[declared]
    if not isinstance(value, accepted) or isinstance(value, bool) != (declared is bool) or value != value:
        raise QuantirError(f"option '{name}' must be {description}, but is {value!r}")
    return declared(value)
