"""The locations of a Relay program's tensors: a unique span name, a unique variable name, and a place."""

from collections import Counter, defaultdict

from xdsl.ir import Operation, SSAValue

from ...dialects.errors import Place
from ...dialects.names import location

_MOST_NAMES = 32


class Names:
    """Of several tensors with one span, the last is the source op's result and keeps the plain name."""

    def __init__(self) -> None:
        self.places: dict[Operation, Place | None] = {}
        self._claims: list[tuple[SSAValue, str, bool]] = []
        self._last_of_span: dict[str, SSAValue] = {}

    def variable(self, value: SSAValue, name: str) -> None:
        self._claims.append((value, name, False))

    def span(self, value: SSAValue, name: str) -> None:
        self._claims.append((value, name, True))
        self._last_of_span[name] = value

    def assign(self) -> None:
        owners: dict[str, SSAValue] = {}
        for value, name, is_span in self._claims:
            if not is_span:
                owners.setdefault(name, value)
        owners = self._last_of_span | owners
        repeats: Counter[str] = Counter()
        names: defaultdict[SSAValue, dict[str, str]] = defaultdict(dict)
        for value, name, _ in self._claims:
            if name not in names[value] and len(names[value]) < _MOST_NAMES:
                unique = name
                while owners.setdefault(unique, value) is not value:
                    repeats[name] += 1
                    unique = f"{name}#{repeats[name]}"
                names[value][name] = unique
        for op, place in self.places.items():
            op.location = location(names[op.results[0]].values(), place)
