"""Names for dynamic dimensions."""

import keyword
import re
from collections.abc import Iterable

from ...dialects.dims import Dim, symbol


class Symbols:
    """One dimension for each label that a source uses, whatever characters the label has."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.by_label: dict[str, Dim] = {}
        self._taken = set(taken)

    def __getitem__(self, label: str) -> Dim:
        if label not in self.by_label:
            name = re.sub(r"\W+", "_", label, flags=re.ASCII).strip("_")
            name = name if name.isidentifier() and not keyword.iskeyword(name) else f"n_{name}"
            while name in self._taken:
                name = f"{name}_{len(self._taken)}"
            self._taken.add(name)
            self.by_label[label] = symbol(name)
        return self.by_label[label]
