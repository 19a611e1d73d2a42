"""Checks before long work, so that its result has a place to go and destroys none of its inputs."""

import signal
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...dialects.errors import Place, QuantirError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None], folders: bool = False) -> None:
    """An input may be a model, with the files that belong to it, or a folder. With `folders`, an output may be one."""
    from ...api.input_files import reads

    sources, seen = [path for path in inputs if path], set()
    for output in filter(None, outputs):
        place = Place(str(output))
        try:
            if output.resolve() in seen:
                raise QuantirError("is given for two outputs; name another file for one of them", place)
            seen.add(output.resolve())
            if any(reads(source, output) for source in sources):
                raise QuantirError("is an input of this command, and would be overwritten; name another output", place)
            if output.is_dir() and not folders:
                raise QuantirError("is a folder; name a file", place)
            if output.is_file() or not output.exists():
                tempfile.TemporaryFile(dir=output.resolve().parent).close()
        except OSError as error:
            raise QuantirError(f"cannot write the file: {error.strerror}; name another output", place) from None


@contextmanager
def writing() -> Iterator[None]:
    """Within it, Ctrl-C leaves time to remove a half-written scratch file."""
    if signal.getsignal(signal.SIGINT) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGINT, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
