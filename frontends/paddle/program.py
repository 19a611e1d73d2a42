"""A Paddle program, whichever format it came in."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...dialects.errors import Place, QuantirError
from ...dialects.tensors import DType

_CODES = {
    "?": 0,
    "i2": 1,
    "i4": 2,
    "i8": 3,
    "f2": 4,
    "f4": 5,
    "f8": 6,
    "u1": 20,
    "i1": 21,
    "u2": 36,
    "u4": 37,
    "u8": 38,
}
DTYPES: dict[int, DType] = {code: np.dtype(name) for name, code in _CODES.items()}
"""By the code of protobuf programs and of weights files."""


class Variable(NamedTuple):
    """A tensor's declared type: -1 marks a dynamic size, and None an element type that is not supported."""

    shape: tuple[int, ...]
    dtype: DType | None


@dataclass
class Instruction:
    """Operands and results are lists of names, by slot: a slot's name in protobuf, and its position in PIR."""

    type: str
    inputs: dict[str, list[str]]
    outputs: dict[str, list[str]]
    attributes: dict[str, Any]
    source: Any
    """The op as its file has it."""
    captures: list[str] = field(default_factory=list[str])
    """What it reads beside its operands, as in the body of a loop."""
    updates: list[str] = field(default_factory=list[str])
    """What it changes in place beside its results."""

    @property
    def reads(self) -> list[str]:
        return [name for names in (*self.inputs.values(), self.captures) for name in names]

    @property
    def writes(self) -> list[str]:
        return [name for names in self.outputs.values() for name in names]


class Program(ABC):
    """`instructions` leaves out what declares feeds, fetches and weights."""

    SUFFIX: str
    has_named_slots: bool

    def __init__(self, path: Path) -> None:
        self.path, self.place = path, Place(str(path))
        self.instructions: list[Instruction] = []
        self.variables: dict[str, Variable] = {}
        self.lists: dict[str, list[Variable]] = {}
        """The members of each value that is a list of tensors."""
        self.feeds: list[str] = []
        self.unchecked_feeds: set[str] = set()
        """The feeds whose declared shapes Paddle does not hold its callers to."""
        self.fetches: list[tuple[str, str]] = []
        """Each output's name, and its tensor's."""
        self.weights: list[str] = []
        """In the order of the weights file."""

    @abstractmethod
    def rewritten(
        self,
        kept: Sequence[Instruction],
        feeds: Mapping[str, Variable],
        fetches: Sequence[tuple[str, str]],
        weights: Sequence[str],
    ) -> bytes:
        """The file of a part of this program. What `kept` writes to a feed must not replace what was fed."""


@contextmanager
def malformed(path: Path, *more: type[Exception]) -> Iterator[None]:
    """Turns what goes wrong while a file's structure is walked into one error."""
    try:
        yield
    except OSError as error:
        raise QuantirError(f"cannot read the file: {error.strerror}", Place(str(path))) from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, *more):
        raise QuantirError("this Paddle file is damaged or cut short; export it again", Place(str(path))) from None
