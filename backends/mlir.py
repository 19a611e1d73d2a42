"""Saved models: readable text, and beside it one file with the large constants."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..dialects import saved
from ..dialects.dense import MOST_LISTED, dense_text, is_splat
from ..dialects.tensors import Array
from ..dialects.text import print_text
from .files import replacing


def write(module: ModuleOp, path: str | os.PathLike[str]) -> None:
    """Killed at any point, this leaves one whole model: the old weights go only after the new text is in place."""
    is_stream = Path(path).exists() and not Path(path).is_file()
    target, arrays = Path(path).resolve(), {}

    def spell(array: Array) -> str:
        if is_stream or array.size <= MOST_LISTED or is_splat(array):
            return dense_text(array)
        arrays[key := str(len(arrays))] = np.ascontiguousarray(array)
        return f'stored<"{key}">'

    text = print_text(module, spell)
    stem = target.stem.replace("\\", "_")
    weights = target.with_name(f"{stem}.{saved.digest(arrays)}.weights") if arrays else None
    previous = None if is_stream else _weights_of(target)
    try:
        with replacing(path) as scratch:
            scratch.write_text(saved.header(weights and weights.name) + text, encoding="utf-8")
            if weights:
                _write_weights(arrays, weights)
    finally:
        for candidate in {previous, weights}:
            _remove_if_unused(candidate, target)


def _write_weights(arrays: dict[str, Array], path: Path) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    with replacing(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            save_file(arrays, scratch)
        except SafetensorError as error:
            raise OSError(str(error)) from None
        scratch.chmod(mode)  # the library makes its files private, whatever the umask says


def _weights_of(model: Path) -> Path | None:
    with suppress(OSError):
        if model.is_file():
            with model.open(encoding="utf-8-sig", errors="replace") as file:
                name = saved.read_header(file.read(saved.HEADER_LENGTH))[1]
            return model.with_name(name) if name and saved.digest_in(name) else None
    return None


def _remove_if_unused(weights: Path | None, target: Path) -> None:
    """A copy of the text, such as `backup.mlir` or `model.mlir.old`, still needs its weights."""
    if weights is None or _weights_of(target) == weights:
        return
    with suppress(OSError):
        stems = target.stem, weights.name.rsplit(".", 2)[0]
        texts = (
            file
            for file in target.parent.iterdir()
            if file.name.startswith(stems) or {".mlir", target.suffix} & {*file.suffixes, file.suffix}
        )
        if weights not in map(_weights_of, texts):
            weights.unlink()
