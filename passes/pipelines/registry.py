"""The passes that a pipeline may name: ours, a few of xDSL's, and those in a user's files."""

import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType

from xdsl import transforms
from xdsl.passes import ModulePass

from ...dialects.errors import Place, QuantirError
from .. import get_all_passes

type Registry = dict[str, Callable[[], type[ModulePass]]]

STOCK_PASSES = {
    "canonicalize": "Apply the canonicalization patterns that ops declare through xDSL's traits.",
    "cse": "Merge ops that compute the same value.",
    "dce": "Remove ops whose results nothing reads.",
}


def available_passes(files: Iterable[str] = ()) -> Registry:
    """Runs each file, which defines its ops and rules. Its passes take the place of ours of the same name."""
    stock = transforms.get_all_passes()
    registry = {name: stock[name] for name in STOCK_PASSES} | get_all_passes()
    for module in map(_run_file, files):
        for member in vars(module).values():
            if isinstance(member, type) and issubclass(member, ModulePass) and hasattr(member, "name"):
                registry[member.name] = lambda found=member: found
    return dict(sorted(registry.items()))


def promise_of(step: ModulePass | type[ModulePass]) -> str:
    return getattr(step, "PROMISE", "exact" if step.name in STOCK_PASSES else "float")


def description_of(kind: type[ModulePass]) -> str:
    """The docstring of a pass's own file, or of its class if it is a user's."""
    if kind.__module__.startswith("quantir."):
        return sys.modules[kind.__module__].__doc__ or ""
    own = kind.__doc__ or ""
    # A dataclass without a docstring is given its signature as one.
    return STOCK_PASSES.get(kind.name) or ("" if own.startswith(f"{kind.__name__}(") else own)


def _run_file(file: str) -> ModuleType:
    path = Path(file).resolve()
    if not path.is_file():
        raise QuantirError("there is no such file to load", Place(file))
    loader = SourceFileLoader(f"quantir_loaded_{len(sys.modules)}", str(path))
    spec = ModuleSpec(loader.name, loader, origin=loader.path)
    spec.has_location = True
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # for the modules beside it
    try:
        loader.exec_module(module)
    except SyntaxError as error:
        raise QuantirError(error.msg, Place(error.filename or file, error.lineno or 0, error.offset or 1)) from None
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == loader.path]
        place = Place(file, lines[-1] or 0, 1) if lines else Place(file)
        raise QuantirError(f"{type(error).__name__}: {error}", place) from None
    return module
