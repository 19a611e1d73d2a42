"""Finding a Paddle model's program and weights, and reading the weights."""

import math
import struct
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...dialects.errors import Place, QuantirError
from ...dialects.tensors import Array
from ..folders import companion
from .pir_format import PirProgram
from .program import DTYPES, Program, malformed

_OLD_MODEL, _OLD_WEIGHTS = "__model__", ("__params__", "params")
_OTHER_WIDTHS = {22: 2, 23: 8, 24: 16, 32: 1, 33: 1}
"""The bytes to an element of the types that NumPy does not hold: bfloat16, complex numbers and 8-bit floats."""


class Weight(NamedTuple):
    record: memoryview
    array: Array | None


def is_paddle(path: Path) -> bool:
    return bool(_programs(path))


def _is_program(path: Path) -> bool:
    if path.suffix.lower() != ".json" or not path.is_file():
        return path.is_file() and (path.suffix.lower() == ".pdmodel" or path.name == _OLD_MODEL)
    with path.open("rb") as file:
        return b'"base_code"' in file.read(256)


def _programs(path: Path) -> list[Path]:
    """The programs that a file or a folder may stand for."""
    if path.is_dir():
        return sorted(filter(_is_program, path.iterdir()))
    is_weights = path.suffix.lower() == ".pdiparams"
    return list(filter(_is_program, map(path.with_suffix, (".json", ".pdmodel")) if is_weights else [path]))


def open_program(path: Path) -> Program:
    found = _programs(path)
    if len({program.stem for program in found}) != 1:
        held = f"several: {', '.join(program.name for program in found)}; name the file" if found else "none"
        raise QuantirError(f"expected one Paddle model here, but found {held}", Place(str(path)))
    if find_spec("google") is None or find_spec("google.protobuf") is None:
        raise QuantirError("reading Paddle needs protobuf: pip install 'quantir[paddle]'", Place(str(path)))
    from .protobuf_format import ProtobufProgram

    file = found[0]
    return PirProgram(file) if file.suffix.lower() == ".json" else ProtobufProgram(file)


def read_weights(program: Program) -> dict[str, Weight]:
    """Empty if the model has no weights file. The oldest models have a file for each weight."""
    model = program.path
    names = _OLD_WEIGHTS if model.name == _OLD_MODEL else [f"{model.stem}.pdiparams"]
    if joint := next((name for name in names if (model.parent / name).exists()), None):
        return _records(companion(model, joint), program.weights, program)
    separate = program.weights if model.name == _OLD_MODEL else []
    return {name: _records(companion(model, name), [name], program)[name] for name in separate}


def _records(path: Path, names: list[str], program: Program) -> dict[str, Weight]:
    """A record is a version, tables of sequence offsets, a version, a description, and the elements."""
    from google.protobuf.message import DecodeError

    from .messages import MESSAGES

    weights, end = {}, 0
    foreign = QuantirError(f"these are not the weights of {program.path.name}, or they are cut short", Place(str(path)))
    with malformed(path, struct.error, DecodeError):
        data = memoryview(path.read_bytes())
        for name in names:
            (levels,), at = struct.unpack_from("<4xQ", data, end), end + 12
            for _ in range(levels):
                at += 8 + struct.unpack_from("<Q", data, at)[0]
            (length,) = struct.unpack_from("<4xI", data, at)
            tensor, at = MESSAGES["Tensor"].FromString(data[at + 8 : at + 8 + length]), at + 8 + length
            dtype, size, declared = DTYPES.get(tensor.dtype), math.prod(tensor.dims), program.variables[name].shape
            if min(declared, default=0) >= 0 and math.prod(declared) != size:
                raise foreign
            start, end = end, at + size * (_OTHER_WIDTHS[tensor.dtype] if dtype is None else dtype.itemsize)
            # The copy aligns the elements.
            array = None if dtype is None else np.frombuffer(data, dtype, size, at).reshape(tensor.dims).copy()
            weights[name] = Weight(data[start:end], array)
    if end != len(data):
        raise foreign
    return weights
