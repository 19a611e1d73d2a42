"""The passes. Each module here holds one, and is named after it: `fold-constants` is in `fold_constants.py`.

What passes share is in the folders.
"""

import importlib
import pkgutil
from collections.abc import Callable
from functools import partial

from xdsl.passes import ModulePass


def get_all_passes() -> dict[str, Callable[[], type[ModulePass]]]:
    """A loader for each pass, by name. Nothing is imported until it is called."""
    modules = [module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg]
    return {module.replace("_", "-"): partial(_load, module) for module in modules}


def _load(module: str) -> type[ModulePass]:
    members = vars(importlib.import_module(f".{module}", __name__)).values()
    passes = (member for member in members if isinstance(member, type) and issubclass(member, ModulePass))
    return next(found for found in passes if getattr(found, "name", "") == module.replace("_", "-"))
