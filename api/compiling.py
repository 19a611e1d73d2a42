"""`quantir.compile`."""

import os
from typing import overload

from xdsl.dialects.builtin import ModuleOp

from ..dialects.errors import QuantirError
from ..passes.execution import LibraryRunner, Runner


@overload
def compile(module: ModuleOp, backend: str = "native", threads: int | None = None) -> Runner: ...
@overload
def compile(module: str | os.PathLike[str], backend: str = "native", threads: int | None = None) -> LibraryRunner: ...
def compile(
    module: ModuleOp | str | os.PathLike[str], backend: str = "native", threads: int | None = None
) -> Runner | LibraryRunner:
    """A function from arrays by input name to a list of new arrays. `threads` is all cores by default.

    A path names a native export. That is code, and loading it runs it.
    """
    if isinstance(module, ModuleOp):
        return Runner(module, backend, threads)
    if backend != "native":
        raise QuantirError(f"a native export cannot run on the {backend} backend")
    return LibraryRunner(module, threads)
