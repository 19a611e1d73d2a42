"""Names for a program's tensors: a module's output has the module's path, such as "layer1.0.conv1"."""

from collections import Counter
from collections.abc import Sequence

from .schema import Json

MOST_PATHS = 4


class Names:
    """A name that is taken, as by a module that is called again, gets "@1", "@2" and so on."""

    def __init__(self, taken: Sequence[str]) -> None:
        self.counts = Counter(taken)

    def unique(self, name: str) -> str:
        self.counts[name] += 1
        return f"{name}@{self.counts[name] - 1}" if self.counts[name] > 1 else name

    def of(self, node: Json, following: Json | None, results: Sequence[str]) -> list[list[str]]:
        """The names of each result. `following` is the next node that makes a tensor."""
        calls, later = _calls(node), _calls(following) if following else {}
        ended = [path for call, path in reversed(calls.items()) if call not in later][:MOST_PATHS]
        prefix = "".join(f"{path}/" for path in list(calls.values())[-1:]) or "/"
        names = [[self.unique(prefix + result)] for result in results]
        if ended:
            names[0] = list(map(self.unique, ended))
        return names


def _calls(node: Json) -> dict[str, str]:
    """The paths of the modules that are running, outermost first, by a key for each call."""
    entries = [entry.split(",") for entry in node["metadata"].get("nn_module_stack", "").split(";")]
    return {entry[0]: entry[1] for entry in entries if len(entry) > 2 and entry[1]}
