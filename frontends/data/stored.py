"""`.npy` and `.npz` files, read a few rows at a time. Mapping them instead would keep every page read in memory."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ...dialects.errors import Place, QuantirError
from ...dialects.limits import MAX_ELEMENTS
from ...dialects.tensors import Array

SUFFIXES = (".npy", ".npz")

_DAMAGE = (ValueError, EOFError, RuntimeError, SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error)


class StoredArray:
    def __init__(self, file: IO[bytes], size: int, path: Path) -> None:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        self.shape, self._by_columns, self.dtype = read_header(file)
        self._file, self._start, self._path = file, file.tell(), path
        self._whole: Array | None = None
        elements = math.prod(self.shape)
        if min(self.shape, default=0) < 0 or elements * self.dtype.itemsize > size - self._start:
            self._refuse_objects()
            raise ValueError(f"it ends before its array of shape {list(self.shape)} does")
        if math.prod(self.shape[1:]) > MAX_ELEMENTS:
            raise ValueError(f"a sample is past the limit of {MAX_ELEMENTS:,} elements")

    def __getitem__(self, rows: Any) -> Array:
        self._refuse_objects()
        if isinstance(rows, slice) and not self._by_columns:
            start, stop, _ = rows.indices(self.shape[0])
            return self._read(start * math.prod(self.shape[1:]), (stop - start, *self.shape[1:]))
        if self._whole is None:  # stored by columns, each row is spread over the whole file
            self._whole = self._read(0, self.shape[::-1]).T if self._by_columns else self._read(0, self.shape)
        return self._whole[rows]

    def _read(self, first: int, shape: tuple[int, ...]) -> Array:
        with _reading(self._path):
            if self._file.tell() != (position := self._start + first * self.dtype.itemsize):
                self._file.seek(position)
            return np.frombuffer(self._file.read(math.prod(shape) * self.dtype.itemsize), self.dtype).reshape(shape)

    def _refuse_objects(self) -> None:
        if self.dtype.hasobject:
            message = "holds pickled Python objects, which are never loaded; save plain arrays, one file for each shape"
            raise QuantirError(message, Place(str(self._path)))


@contextmanager
def opened(path: Path) -> Iterator[StoredArray | dict[str, StoredArray]]:
    """The array of an `.npy` file, or the arrays of an `.npz` file by name."""
    with ExitStack() as stack:
        with _reading(path):
            if path.suffix.lower() == ".npy":
                content = StoredArray(stack.enter_context(path.open("rb")), path.stat().st_size, path)
            else:
                archive = stack.enter_context(zipfile.ZipFile(path))
                content = {
                    entry.filename[:-4]: StoredArray(stack.enter_context(archive.open(entry)), entry.file_size, path)
                    for entry in archive.infolist()
                    if entry.filename.endswith(".npy")
                }
        yield content


def read_array(path: Path) -> Array:
    """The whole of a file that holds one array."""
    with opened(path) as content:
        arrays = list(content.values()) if isinstance(content, dict) else [content]
        if len(arrays) != 1:
            raise QuantirError(f"must hold one array, but holds {len(arrays)}", Place(str(path)))
        return arrays[0][()]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise QuantirError(f"cannot read the file: {error.strerror or error}", Place(str(path))) from None
    except _DAMAGE as error:
        raise QuantirError(f"is no whole NumPy file ({error}); save it again", Place(str(path))) from None
