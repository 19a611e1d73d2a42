"""ONNX models, from opset 11 on."""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from ...dialects.errors import Place, QuantirError
from . import elementwise, fused, movement, products, quantized, recurrent, reductions, sources, windows
from .node import Converter

OPS: dict[str, Converter] = {
    name: converter
    for family in (elementwise, fused, movement, products, quantized, recurrent, reductions, sources, windows)
    for name, converter in family.OPS.items()
}
"""By op type, after its domain if that is not the standard one. Ops that ONNX defines by a function need no entry."""


def read(path: str | os.PathLike[str], shapes: Mapping[str, Sequence[int]] | None = None) -> ModuleOp:
    if find_spec("onnx") is None:
        raise QuantirError("reading ONNX needs the onnx package: pip install 'quantir[onnx]'", Place(str(path)))
    from .file import parse_model
    from .translator import Translator

    return Translator(parse_model(Path(path)), Path(path), OPS, shapes or {}).translate()
