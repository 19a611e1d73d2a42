"""`quantir.export`."""

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..dialects.errors import QuantirError, suggest

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


class Format(NamedTuple):
    module: str
    function: str = "write"
    suffixes: tuple[str, ...] = ()
    """Those of the files that it writes, if there are several."""

    def files(self, path: Path) -> list[Path]:
        stem = path.with_suffix("") if path.suffix in self.suffixes else path
        return [Path(f"{stem}{suffix}") for suffix in self.suffixes] or [path]


FORMATS = {
    "onnx": Format("..backends.onnx"),
    "relay": Format("..backends.relay"),
    "relax": Format("..backends.relax"),
    "tosa": Format("..backends.tosa"),
    "native": Format("..passes.execution", "export_native"),
    "ascend": Format("..backends.ascend", suffixes=(".safetensors", ".json")),
}


def export(module: ModuleOp, path: str | os.PathLike[str], to: str) -> None:
    """Write the model in another toolchain's format. What that format cannot express exactly is an error."""
    if to not in FORMATS:
        raise QuantirError(f"there is no format '{to}'{suggest(to, FORMATS) or '; choose from ' + ', '.join(FORMATS)}")
    try:
        write = getattr(importlib.import_module(FORMATS[to].module, __package__), FORMATS[to].function)
        write(module, Path(path))
    except ModuleNotFoundError as error:
        if error.name != to:
            raise
        raise QuantirError(f"this export needs the package '{to}': pip install 'quantir[{to}]'") from None
