"""`--shape NAME=1x3x224x224`, as both commands read it."""

import re
from collections.abc import Iterable

from ..dialects.errors import QuantirError


def parse_shapes(options: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """Sizes may also be separated by commas, and stand in brackets. A name may hold any character."""
    shapes: dict[str, tuple[int, ...]] = {}
    for option in options:
        name, _, sizes = option.rpartition("=")
        parts = re.split("[xX×,]", sizes.strip("[](), ")) if sizes.strip("[]() ") else []
        if not name or not sizes or not all(part.strip().isdecimal() for part in parts):
            raise QuantirError(f"cannot read --shape '{option}'; write it as NAME=1x3x224x224")
        shape = tuple(map(int, parts))
        if shapes.setdefault(name, shape) != shape:
            raise QuantirError(f"--shape gives '{name}' two shapes")
    return shapes
