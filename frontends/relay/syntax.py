"""A Relay program as a tree, which the text and JSON readers build and the importer walks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .objects import ObjectGraph


class TensorType(NamedTuple):
    """A dimension is a number, a name, or None for `?`."""

    shape: tuple[int | str | None, ...]
    dtype: str


type Type = TensorType | list[Type] | None
"""A list is a tuple's type. None is a type that is not given, or that holds no tensors."""


@dataclass(slots=True, kw_only=True, eq=False)
class Node:
    """`span` is the name in the model's first source. A `type` that is text is parsed only when needed."""

    line: int = 0
    column: int = 0
    span: str | None = None
    type: Type | str = None


@dataclass(slots=True, eq=False)
class Reference(Node):
    """With its % or @. `%a.0` is either a variable of that name or an item of `%a`."""

    name: str


@dataclass(slots=True, eq=False)
class Literal(Node):
    """A Python value or an array. A number has the `dtype` that it takes as an operand."""

    value: Any
    dtype: str | None = None


@dataclass(slots=True, eq=False)
class Meta(Node):
    """`meta[kind][index]`"""

    kind: str
    index: int


@dataclass(slots=True, eq=False)
class Items(Node):
    """A tuple, or a list in square brackets."""

    items: Sequence[Node]
    is_tuple: bool


@dataclass(slots=True, eq=False)
class Item(Node):
    source: Node
    index: int


@dataclass(slots=True, eq=False)
class Call(Node):
    """`callee` is an op's name, or gives a function."""

    callee: str | Node
    arguments: Sequence[Node]
    attributes: dict[str, Node]


@dataclass(slots=True, eq=False)
class If(Node):
    condition: Node
    then: Node
    otherwise: Node


@dataclass(slots=True, eq=False)
class Body(Node):
    bindings: Sequence[tuple[str, Node]]
    result: Node


@dataclass(slots=True, eq=False)
class Function(Node):
    """Its `type` is that of its result."""

    parameters: list[Reference]
    body: Node


@dataclass
class Program:
    """Text that was printed without its `metadata` still gives the types of its constants, by their index."""

    functions: dict[str, Function]
    metadata: ObjectGraph | None = None
    absent_constants: dict[int, Type] = field(default_factory=dict)
