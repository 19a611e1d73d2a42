"""Checks of what a caller gives a compiled model."""

from collections.abc import Mapping
from typing import Any

from ...dialects.errors import QuantirError, suggest
from ...dialects.tensors import Array, Tensor
from ...frontends.data.values import convert


def ordered_arrays(wanted: Mapping[str, Tensor], given: Mapping[str, Any] | Any) -> list[Array]:
    """The inputs in the model's order and element types. A model with one input also takes a bare array."""
    if not isinstance(given, Mapping):
        if len(wanted) != 1:
            raise QuantirError(f"give the inputs by name: {', '.join(wanted)}")
        given = dict.fromkeys(wanted, given)
    if given.keys() != wanted.keys():
        for name in given.keys() - wanted.keys():
            raise QuantirError(f"the model has no input '{name}'{suggest(str(name), wanted)}")
        missing = [name for name in wanted if name not in given]
        raise QuantirError(f"no value was given for input {', '.join(map(repr, missing))}")
    return [convert(name, given[name], tensor.dtype) for name, tensor in wanted.items()]


def checked_threads(threads: int | None) -> int | None:
    if threads is not None and threads < 1:
        raise QuantirError(f"the number of threads must be at least 1, not {threads}")
    return threads
