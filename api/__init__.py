"""What users call from Python. Each name is imported on first use, which keeps the commands quick to start."""

import importlib
from typing import Any

_HOMES = {
    "load": ".loading",
    "from_torch": ".torch_import",
    "from_relax": ".relax_import",
    "save": ".saving",
    "quantize": ".quantizing",
    "calibrate": ".quantizing",
    "Statistics": ".quantizing",
    "ImageFolder": "..frontends.data",
    "QConfig": ".config",
    "compile": ".compiling",
    "compare": ".comparing",
    "prune": ".pruning",
    "export": ".exporting",
    "pack_quant_param": ".packing",
    "unpack_quant_param": ".packing",
    "QuantirError": "..dialects.errors",
}
__all__ = list(_HOMES)  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"quantir has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)
