"""Which files a command reads when it is given a path, so that it overwrites none of them."""

from contextlib import suppress
from pathlib import Path

from ..dialects.errors import QuantirError

_WEIGHTS_SUFFIXES = (".weights", ".pdiparams")
_PADDLE_SUFFIXES = (".pdmodel", ".json")


def reads(source: Path, file: Path) -> bool:
    """Whether `file` is the model or data at `source`, or a part of it. Errs on the side of yes."""
    if not (source.exists() and file.exists()) or not (file.is_file() or file.is_dir()):
        return False
    source, file, given = source.resolve(), file.resolve(), source
    if file.samefile(source):
        return True
    if source.is_dir():
        from ..frontends.data.sources import data_files

        is_model = file.parent == source and (file.suffix in (*_WEIGHTS_SUFFIXES, ".pdmodel") or _is_program(file))
        with suppress(QuantirError):  # reading the folder will report it
            return is_model or any(part.exists() and file.samefile(part) for part in data_files(source))
        return is_model
    is_paddle = given.suffix in (*_PADDLE_SUFFIXES, ".pdiparams")
    if file.is_dir():
        return is_paddle and file == source.parent
    if file.suffix in _WEIGHTS_SUFFIXES or (is_paddle and file.stem == source.stem and _is_program(file)):
        return file.parent in (source.parent, given.parent.resolve())
    return given.suffix.lower() == ".onnx" and _is_external_data(given, file)


def _is_program(file: Path) -> bool:
    return file.suffix in _PADDLE_SUFFIXES and file.with_suffix(".pdiparams").exists()


def _is_external_data(model: Path, file: Path) -> bool:
    if file.suffix in (".mlir", ".npz", ".html") or model.parent.resolve() not in file.parents:
        return False
    with suppress(Exception):  # loading the model will report what is wrong with it
        import onnx

        tensors = onnx.load(model, load_external_data=False).graph.initializer
        names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
        return any((model.parent / name).resolve() == file for name in names)
    return False
