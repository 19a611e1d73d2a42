"""Writing a file so that a kill or a full disk leaves the earlier one whole."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..dialects.errors import Place, QuantirError


@contextmanager
def replacing(path: str | os.PathLike[str], durable: bool = True) -> Iterator[Path]:
    """A scratch path beside `path`, with the same suffix, that takes its place if the block succeeds."""
    target = Path(path)
    if target.exists() and not (target.is_file() or target.is_dir()):
        yield target  # a pipe or a device, which a rename would destroy
        return
    target = target.resolve()
    scratch = target.with_name(f".{secrets.token_hex(6)}.part{target.suffix}")
    try:
        yield scratch
        if durable:
            with scratch.open("rb") as written:
                os.fsync(written.fileno())
        if target.is_file():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)
    except OSError as error:
        raise QuantirError(f"cannot write the file: {error.strerror or error}", Place(str(path))) from None
    finally:
        if scratch.exists():
            scratch.unlink()
