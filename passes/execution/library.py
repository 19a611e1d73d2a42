"""The native export: writing one, and running one."""

import os
from collections.abc import Mapping
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ...dialects import graph
from ...dialects.errors import QuantirError
from ...dialects.names import input_names, output_names
from ...dialects.tensors import Array, info
from .inputs import checked_threads, ordered_arrays
from .native import native_plan, runnable_copy, simplify_if_float


def export_native(module: ModuleOp, path: str | os.PathLike[str]) -> None:
    from ...backends.native import library

    module = runnable_copy(module)
    function = graph.main(module)
    names = input_names(function), output_names(function)
    for name, argument in zip(names[0], function.args, strict=True):
        if not info(argument).is_static:
            raise QuantirError(f"a library has fixed shapes, but input '{name}' is {info(argument)}; give --shape")
    simplify_if_float(module)
    library.write(native_plan(module), *names, path)


class LibraryRunner:
    """As `Runner`, for a native export."""

    def __init__(self, path: str | os.PathLike[str], threads: int | None = None) -> None:
        from ...backends.native.library import Library

        self._library = Library(path, checked_threads(threads))
        self.inputs, self.output_names = dict(self._library.inputs), [name for name, _ in self._library.outputs]

    def __call__(self, inputs: Mapping[str, Any] | Any) -> list[Array]:
        return self._library(ordered_arrays(self.inputs, inputs))
