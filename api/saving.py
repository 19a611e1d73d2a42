"""`quantir.save`."""

import os

from xdsl.dialects.builtin import ModuleOp

from ..backends import mlir


def save(module: ModuleOp, path: str | os.PathLike[str]) -> None:
    """Write the model as text. Its large constants go beside it, in `NAME.HASH.weights`."""
    mlir.write(module, path)
