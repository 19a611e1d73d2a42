"""Finding the files that belong to a model."""

from pathlib import Path

from ..dialects.errors import Place, QuantirError


def companion(model: Path, name: str) -> Path:
    """The file that `model` calls `name`, which must lie in the model's folder or below it.

    Where the model is itself a link, as in a download cache, the folder of its target counts too.
    """
    try:
        path = (model.parent / name).resolve()
        if not any(path.is_relative_to(folder) for folder in (model.parent.resolve(), model.resolve().parent)):
            raise QuantirError(f"{name!r} lies outside the model's folder; move it beside the model", Place(str(model)))
        if path.is_file():
            return path
    except OSError, ValueError, RuntimeError:
        pass  # a name that no file can have, or a loop of links
    raise QuantirError(f"the file {name!r} is missing; put it beside the model", Place(str(model)))
