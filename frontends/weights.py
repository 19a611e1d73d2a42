"""Files of named arrays: safetensors, `.npz` and TVM's `.params`, told apart by their contents."""

import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np

from ..dialects.errors import Place, QuantirError
from ..dialects.tensors import Array
from .tvm_arrays import LIST_MAGIC, ArrayReader


class ArrayFile(Mapping[str, Array]):
    """Reads an array only when it is asked for, so a checkpoint's extra tensors cost nothing."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        with self._checked():
            with self.path.open("rb") as file:
                head = file.read(9)
            if head.startswith(LIST_MAGIC):
                arrays = ArrayReader(self.path.read_bytes()).named_arrays()
                names, self._read = arrays, arrays.__getitem__
            elif head.endswith(b"{"):
                names, self._read = _open_safetensors(self.path)
            elif head.startswith(b"PK"):
                names, self._read = _open_npz(self.path)
            else:
                raise ValueError("it is no safetensors, .npz or TVM .params file")
        self._names = dict.fromkeys(names)

    def __getitem__(self, name: str) -> Array:
        if name not in self._names:
            raise KeyError(name)
        with self._checked(f"tensor '{name}'"):
            return self._read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @contextmanager
    def _checked(self, what: str = "the weights") -> Iterator[None]:
        from safetensors import SafetensorError

        damage = (SafetensorError, zipfile.BadZipFile, zlib.error, TokenError, SyntaxError, EOFError, RuntimeError)
        try:
            yield
        except (OSError, ValueError, TypeError, AttributeError, OverflowError, MemoryError, *damage) as error:
            cause = getattr(error, "strerror", None) or str(error) or "the data ends too early"
            raise QuantirError(f"cannot read {what}: {cause}", Place(str(self.path))) from None


def _open_safetensors(path: Path) -> tuple[Iterable[str], Callable[[str], Array]]:
    import ml_dtypes
    from safetensors import safe_open

    file = safe_open(path, "np")

    def read(name: str) -> Array:
        array = file.get_tensor(name)
        return array.astype(np.float32) if array.dtype == ml_dtypes.bfloat16 else array

    return file.keys(), read


def _open_npz(path: Path) -> tuple[Iterable[str], Callable[[str], Array]]:
    archive = zipfile.ZipFile(path)
    if any(name.endswith(".pkl") for name in archive.namelist()):
        raise ValueError("it is a pickled checkpoint, which could run code; save it as safetensors")

    def read(name: str) -> Array:
        member = archive.getinfo(f"{name}.npy")
        with archive.open(member) as stream:
            is_first_version = np.lib.format.read_magic(stream) == (1, 0)
            header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
            shape, _, dtype = header(stream)
            if dtype.hasobject:
                raise ValueError("it is pickled, and could run code; save plain arrays, as `np.savez(file, **arrays)`")
            if math.prod(shape) * dtype.itemsize > member.file_size:
                raise ValueError(f"its shape {list(shape)} is larger than its data")
            stream.seek(0)
            return np.lib.format.read_array(stream, allow_pickle=False)

    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")], read
