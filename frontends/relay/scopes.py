"""What each variable of a Relay program stands for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from xdsl.utils.exceptions import VerifyException

from ...dialects.errors import suggest
from ...dialects.limits import MAX_NESTING
from . import syntax


@dataclass
class Closure:
    function: syntax.Function
    scope: Scope


class Scope:
    def __init__(self, parent: Scope | None) -> None:
        self.parent = parent
        self.values: dict[str, Any] = {}
        self._captured = False

    def capture(self, function: syntax.Function) -> Closure:
        self._captured = True
        return Closure(function, self)

    def bind(self, name: str, value: Any) -> Scope:
        """The scope to go on with. A function keeps seeing the value that a name had where it was defined."""
        shadows = self._captured and any(name in scope.values for scope in self._chain())
        scope = Scope(self) if shadows else self
        scope.values[name] = value
        return scope

    def find(self, name: str) -> tuple[Any, list[int]]:
        """The value of the longest defined variable that starts `name`, and the tuple indices that follow it."""
        stem, indices = name, []
        while len(indices) <= MAX_NESTING:
            for scope in self._chain():
                if stem in scope.values:
                    return scope.values[stem], indices
            stem, _, index = stem.rpartition(".")
            if not index.isdecimal() or len(index) > 9:
                break
            indices.insert(0, int(index))
        known = (known for scope in self._chain() for known in scope.values)
        raise VerifyException(f"{name} is not defined{suggest(name, known)}")

    def _chain(self) -> Iterator[Scope]:
        scope = self
        while scope:
            yield scope
            scope = scope.parent
