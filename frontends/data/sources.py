"""Every kind of data, seen as a stream of chunks: arrays by input name, with any number of samples."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...dialects.errors import Place, QuantirError, suggest
from ...dialects.tensors import Tensor
from . import pictures, stored
from .pictures import ImageFolder, Pictures
from .values import Samples, as_array, require_fit


class Chunk(NamedTuple):
    content: Any
    place: Place | None = None


class Source(NamedTuple):
    chunks: Callable[[], Iterator[Chunk]]
    is_listed: bool = True
    """Whether going through the chunks is cheap, and can be repeated."""
    total: int | None = None
    place: Place | None = None
    preprocessing: str | None = None


def open_source(data: Any, inputs: Mapping[str, Tensor]) -> Source:
    if isinstance(data, str | os.PathLike | ImageFolder):
        return _open_path(data if isinstance(data, ImageFolder) else ImageFolder(data), inputs)
    by_position = isinstance(data, tuple) and len(data) == len(inputs) and all(map(_is_array, data))
    if by_position or isinstance(data, Mapping) or _is_array(data):
        data = [data]
    if not hasattr(data, "__iter__") and not hasattr(data, "__getitem__"):
        raise QuantirError(f"data must be a path, arrays by name or an iterable of batches, not {type(data).__name__}")
    dataset = getattr(data, "dataset", None)
    total = len(dataset) if isinstance(dataset, Sized) else None
    return Source(lambda: map(Chunk, data), isinstance(data, list | tuple), total)


def by_name(content: Any, inputs: Mapping[str, Tensor]) -> dict[str, Samples]:
    """A chunk's array for each input. What else it holds, such as labels, is left out."""
    if isinstance(content, tuple | list) and content and (_is_array(content[0]) or isinstance(content[0], Mapping)):
        if inputs.keys() <= set(getattr(content, "_fields", ())):
            content = {name: getattr(content, name) for name in inputs}
        elif isinstance(content[0], Mapping):
            content = content[0]
        elif len(content) > len(inputs) + 1 and len({getattr(part, "shape", None) for part in content}) == 1:
            raise QuantirError(f"a batch is a list of {len(content)} arrays; stack its samples on axis 0")
        else:
            content = dict(zip(inputs, content, strict=False))
    if not isinstance(content, Mapping):
        if len(inputs) != 1:
            raise QuantirError(f"the model has {len(inputs)} inputs, so give them by name: {', '.join(inputs)}")
        content = dict.fromkeys(inputs, content)
    if len(content) == len(inputs) == 1:
        content = dict(zip(inputs, content.values(), strict=True))
    arrays: dict[str, Samples] = {}
    for name, tensor in inputs.items():
        if name not in content:
            held = [str(key) for key in content]
            hint = suggest(name, held) or f"; it holds {', '.join(map(repr, held)) or 'nothing'}"
            raise QuantirError(f"the data has no array for input '{name}'{hint}")
        value = content[name]
        arrays[name] = value if isinstance(value, stored.StoredArray | Pictures) else as_array(name, value)
        if arrays[name].shape[:1] != (0,):
            require_fit(name, arrays[name].shape, tensor)
    return arrays


def data_files(path: Path) -> list[Path]:
    """The array and picture files at or under `path`, in the order of their names, with numbers by value."""
    known = (*stored.SUFFIXES, *pictures.FORMATS)
    if not path.is_dir():
        return [path] if path.suffix.lower() in known else []
    found, seen, root = [], set(), os.path.realpath(path)
    for folder, folders, names in os.walk(path, onerror=_refuse, followlinks=True):
        seen.add(os.path.realpath(folder))
        visible = (name for name in folders if not name.startswith((".", "__MACOSX")))
        folders[:] = [name for name in visible if _target(Path(folder, name), root) not in seen]
        files = [Path(folder, name) for name in names if not name.startswith(".")]
        found += [file for file in files if file.suffix.lower() in known]
    for link in filter(Path.is_symlink, found):
        _target(link, root)

    def order(file: Path) -> list[list[str | int]]:
        return [[int(s) if s.isdecimal() else s for s in re.split(r"(\d+)", part)] for part in file.parts]

    return sorted(sorted(found), key=order)


def _target(path: Path, root: str) -> str:
    """Where `path` leads. A folder from someone else must not bring the user's own files into a model or a report."""
    if not Path(target := os.path.realpath(path)).is_relative_to(root):
        raise QuantirError(
            "this link leads outside the data folder; copy the files in, as `cp -rL` does", Place(str(path))
        )
    return target


def holds_pictures(path: Path) -> bool:
    return any(file.suffix.lower() in pictures.FORMATS for file in data_files(path))


def _open_path(folder: ImageFolder, inputs: Mapping[str, Tensor]) -> Source:
    path, place = Path(folder.path), Place(os.fspath(folder.path))
    if not path.exists():
        raise QuantirError("there is no such file or folder", place)
    files = data_files(path)
    arrays = [file for file in files if file.suffix.lower() in stored.SUFFIXES]
    photos = [file for file in files if file.suffix.lower() in pictures.FORMATS]
    if not files:
        raise QuantirError("holds no samples; data is .npy or .npz files, or pictures", place)
    tensors = list(inputs.values())
    axis = pictures.channel_axis(tensors[0]) if len(tensors) == 1 else None
    if photos and axis is not None:
        for file in filter(lambda file: _fits(file, inputs), arrays):
            raise QuantirError(f"holds both pictures and samples in {file.name}; keep one kind in a folder", place)
        content = Pictures(photos, folder, tensors[0], axis)
        return Source(lambda: iter([Chunk(content, place)]), place=place, preprocessing=str(content))
    if not arrays:
        takes = ", ".join(f"'{name}' {tensor}" for name, tensor in inputs.items())
        message = f"pictures need a model with one input of 1 or 3 channels, but this takes {takes}; give an .npz file"
        raise QuantirError(message, place)
    if folder != ImageFolder(folder.path):
        raise QuantirError("holds arrays, which are used as they are; leave out the options for pictures", place)

    def chunks() -> Iterator[Chunk]:
        for file in arrays:
            with stored.opened(file) as content:
                yield Chunk(content, Place(str(file)))

    return Source(chunks, place=place)


def _fits(file: Path, inputs: Mapping[str, Tensor]) -> bool:
    with suppress(QuantirError), stored.opened(file) as content:
        return bool(by_name(content, inputs))
    return False


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def _refuse(error: OSError) -> None:
    raise QuantirError(f"cannot read the folder: {error.strerror}", Place(error.filename))
