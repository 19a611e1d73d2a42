"""Object files on disk. They hold no weights, so models of the same shapes share them.

Each is renamed into place and carries a checksum, so processes may share the folder, and damage only costs time.
"""

import contextlib
import struct
import zlib
from typing import NamedTuple

from ...dialects.cache import cache_folder
from ...dialects.errors import QuantirError
from ..files import replacing

MOST_BYTES = 256 * 2**20
_HEADER = struct.Struct("<IQ")


class Entry(NamedTuple):
    code: bytes
    scratch_size: int


def _encode(entry: Entry) -> bytes:
    return _HEADER.pack(zlib.crc32(entry.code, entry.scratch_size % 2**32), entry.scratch_size) + entry.code


def read(key: str) -> Entry | None:
    try:
        data = (cache_folder() / f"{key}.kernel").read_bytes()
        entry = Entry(data[_HEADER.size :], _HEADER.unpack_from(data)[1])
    except OSError, struct.error:
        return None
    return entry if entry.code and _encode(entry) == data else None


def write(key: str, entry: Entry) -> Entry:
    with contextlib.suppress(OSError, QuantirError):  # a model runs just as well without a cache
        cache_folder().mkdir(0o700, parents=True, exist_ok=True)
        with replacing(cache_folder() / f"{key}.kernel", durable=False) as path:
            path.write_bytes(_encode(entry))
    return entry


def trim() -> None:
    """Remove the oldest files past the limit."""
    with contextlib.suppress(OSError):
        files = sorted(((path.stat(), path) for path in cache_folder().glob("*.kernel")), key=lambda f: -f[0].st_mtime)
        total = 0
        for status, path in files:
            total += status.st_size
            if total > MOST_BYTES:
                path.unlink()
