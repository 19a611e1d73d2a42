"""MLIR text, with the weights file that a saved model names."""

import os
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from ..dialects import saved
from ..dialects.dense import Bits, DataAttr
from ..dialects.errors import Place, QuantirError
from ..dialects.names import error_at
from ..dialects.tensors import Array, Tensor, info
from ..dialects.text import parse_with_stored
from .folders import companion
from .weights import ArrayFile


def parse(text: str, file: str, first_line: int = 1) -> ModuleOp:
    """The weights are looked for beside `file`."""
    version, weights = saved.read_header(text)
    if version not in (None, str(saved.FORMAT)):
        message = f"the model has format {version}, but this release reads format {saved.FORMAT}; upgrade quantir"
        raise QuantirError(message, Place(file))
    module, stored = parse_with_stored(text, file, first_line=first_line)
    arrays = _read_weights(weights, file) if stored else {}
    for op, key in stored:
        if key not in arrays or Tensor(arrays[key].shape, arrays[key].dtype) != info(op.result):
            raise error_at(op, f"{weights} has no tensor '{key}' of type {info(op.result)}")
        op.data = DataAttr(Bits(arrays[key]))
    return module


def _read_weights(name: str | None, file: str) -> dict[str, Array]:
    if name is None or not (wanted := saved.digest_in(name)):
        raise QuantirError('the text needs its line `// weights: "NAME.HASH.weights"`, with no folder', Place(file))
    # A save through a link puts the weights beside the link's target.
    text = Path(file).resolve()
    arrays = dict(ArrayFile(companion(text if os.path.isfile(text.parent / name) else Path(file), name)))
    if saved.digest(arrays) != wanted:
        raise QuantirError(f"its weights file {name} is damaged, or belongs to another model", Place(file))
    return arrays
