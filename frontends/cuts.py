"""What can be wrong with a cut, in the same words for a module and for a model in its own format."""

from collections.abc import Collection, Sequence

from ..dialects.errors import QuantirError, suggest

MOST_LISTED = 10


def listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(map(repr, names[:MOST_LISTED])) + rest


def spelled(name: str, known: Collection[str]) -> str:
    """The model's spelling of a tensor's name, which lacks the % that its text may show."""
    if name in known or (name := name.removeprefix("%")) in known:
        return name
    raise QuantirError(
        f"the model has no tensor {name!r}{suggest(name, known) or '; `quantir inspect` lists the names'}"
    )


def undetermined(missing: Sequence[str]) -> QuantirError:
    return QuantirError(
        f"the new inputs do not determine the outputs, which also need {listed(missing)}; "
        "add to the inputs every tensor that crosses the cut, and bind weights with --params"
    )
