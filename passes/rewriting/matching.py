"""Patterns that describe a chain of ops, in the manner of Relay's `is_op` and `wildcard`.

    x, factor = wildcard(), scalar()
    clip = is_op(nn.ClipOp, x * factor + 0.5, min=0)
    if found := (clip | is_op(nn.ReluOp, x)).match(op):
        found[x], found.number(factor), found.op(clip).max, clip in found

Every pattern captures the value that it matched. A pattern that stands twice must match one value in both places.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, cast

from xdsl.ir import Operation, SSAValue

from ...dialects import nn
from ...dialects.tensors import Array

type Bindings = Mapping[Pattern, SSAValue]
type PatternLike = Pattern | float
"""A number stands for `scalar(number)`."""

COMMUTATIVE = (nn.AddOp, nn.MulOp, nn.MaxOp, nn.MinOp, nn.AndOp, nn.OrOp, nn.XorOp, nn.EqualOp, nn.NotEqualOp)


@dataclass(frozen=True)
class Match:
    """What each pattern matched. An alternative that was not taken is not `in` it."""

    bindings: Bindings

    def __getitem__(self, pattern: Pattern) -> SSAValue:
        return self.bindings[pattern]

    def __contains__(self, pattern: Pattern) -> bool:
        return pattern in self.bindings

    def get(self, pattern: Pattern) -> SSAValue | None:
        return self.bindings.get(pattern)

    def op[Op: Operation](self, pattern: OpPattern[Op]) -> Op:
        return cast(Op, self[pattern].owner)

    def array(self, pattern: OpPattern[nn.ConstantOp]) -> Array:
        return self.op(pattern).array

    def number(self, pattern: OpPattern[nn.ConstantOp], default: Any = None) -> Any:
        """The value of a `scalar`, or `default` if its alternative was not taken."""
        return self.array(pattern).item() if pattern in self else default


class Pattern:
    """Matches any value. `+`, `-`, `*` and `/` build patterns of `nn` ops, and `a | b` tries a, then b."""

    def match(self, root: Operation | SSAValue) -> Match | None:
        """The first way in which `root`, or its one result, fits."""
        return next(self.matches(root), None)

    def matches(self, root: Operation | SSAValue) -> Iterator[Match]:
        if isinstance(root, SSAValue) or len(root.results) == 1:
            yield from map(Match, self.bind(SSAValue.get(root), {}))

    def where(self, guard: Callable[[SSAValue], object]) -> Pattern:
        """This pattern, for values that pass `guard`."""
        return _Guarded(self, guard)

    def used_once(self) -> Pattern:
        """This pattern, for values that nothing else reads."""
        return self.where(lambda value: value.has_one_use())

    def bind(self, value: SSAValue, bound: Bindings) -> Iterator[Bindings]:
        if self not in bound:
            yield from ({**inner, self: value} for inner in self.fit(value, bound))
        elif bound[self] is value:
            yield bound

    def fit(self, value: SSAValue, bound: Bindings) -> Iterator[Bindings]:
        """Each way to extend `bound` so that `value` fits."""
        yield bound

    def __or__(self, other: Pattern) -> Pattern:
        return _Either(self, other)

    def __add__(self, other: PatternLike) -> OpPattern[nn.AddOp]:
        return is_op(nn.AddOp, self, other)

    def __sub__(self, other: PatternLike) -> OpPattern[nn.SubOp]:
        return is_op(nn.SubOp, self, other)

    def __rsub__(self, other: float) -> OpPattern[nn.SubOp]:
        return is_op(nn.SubOp, other, self)

    def __mul__(self, other: PatternLike) -> OpPattern[nn.MulOp]:
        return is_op(nn.MulOp, self, other)

    def __truediv__(self, other: PatternLike) -> OpPattern[nn.DivOp]:
        return is_op(nn.DivOp, self, other)

    def __rtruediv__(self, other: float) -> OpPattern[nn.DivOp]:
        return is_op(nn.DivOp, other, self)

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(eq=False)
class OpPattern[Op: Operation](Pattern):
    kind: type[Op]
    operands: Sequence[Pattern]
    allows_more: bool
    guard: Callable[[Any], object]

    def fit(self, value: SSAValue, bound: Bindings) -> Iterator[Bindings]:
        op = value.owner
        if not isinstance(op, self.kind):
            return
        extra = len(op.operands) - len(self.operands)
        if extra < 0 or (extra and not self.allows_more) or not self.guard(op):
            return
        yield from _bind_all(self.operands, op.operands, bound)
        if self.operands and isinstance(op, COMMUTATIVE):
            yield from _bind_all(self.operands, op.operands[::-1], bound)


@dataclass(eq=False)
class _Either(Pattern):
    first: Pattern
    second: Pattern

    def fit(self, value: SSAValue, bound: Bindings) -> Iterator[Bindings]:
        yield from self.first.bind(value, bound)
        yield from self.second.bind(value, bound)


@dataclass(eq=False)
class _Guarded(Pattern):
    inner: Pattern
    guard: Callable[[SSAValue], object]

    def fit(self, value: SSAValue, bound: Bindings) -> Iterator[Bindings]:
        return (found for found in self.inner.bind(value, bound) if self.guard(value))


@dataclass(eq=False)
class _Through(Pattern):
    inner: Pattern
    kinds: tuple[type[Operation], ...]

    def fit(self, value: SSAValue, bound: Bindings) -> Iterator[Bindings]:
        chain = [value]
        while isinstance(op := chain[-1].owner, self.kinds):
            chain.append(op.operands[0])
        for candidate in reversed(chain):
            yield from self.inner.bind(candidate, bound)


def _bind_all(patterns: Sequence[Pattern], values: Sequence[SSAValue], bound: Bindings) -> Iterator[Bindings]:
    if not patterns:
        yield bound
        return
    for first in patterns[0].bind(values[0], bound):
        yield from _bind_all(patterns[1:], values[1:], first)


def wildcard() -> Pattern:
    """Any value."""
    return Pattern()


def is_op[Op: Operation](
    kind: type[Op],
    /,
    *operands: PatternLike | EllipsisType,
    where: Callable[[Op], object] | None = None,
    **parameters: Any,
) -> OpPattern[Op]:
    """An op of this class whose parameters have these values, and which passes `where`.

    With no operands, or after a last `...`, the op may have any others. Commutative ops match either way round.
    """

    def guard(op: Any) -> object:
        return all(getattr(op, name) == value for name, value in parameters.items()) and (not where or where(op))

    given = [operand for operand in operands if not isinstance(operand, EllipsisType)]
    patterns = [operand if isinstance(operand, Pattern) else scalar(operand) for operand in given]
    return OpPattern(kind, patterns, not operands or operands[-1] is ..., guard)


def constant(where: Callable[[Array], object] | None = None) -> OpPattern[nn.ConstantOp]:
    """A constant whose array passes `where`."""
    return is_op(nn.ConstantOp, where=lambda op: not where or where(op.array))


def scalar(value: float | None = None, tolerance: float = 1e-5) -> OpPattern[nn.ConstantOp]:
    """A constant of one element, of any rank: any number, or `value` within a relative `tolerance`.

    The default suits the six digits that Relay prints.
    """

    def fits(array: Array) -> bool:
        return array.size == 1 and (value is None or math.isclose(array.item(), value, rel_tol=tolerance))

    return constant(fits)


def through(inner: Pattern, *kinds: type[Operation]) -> Pattern:
    """`inner`, behind any number of these ops, followed along their first operands. The longest chain comes first."""
    return _Through(inner, kinds)


def maybe(kind: type[Operation], inner: Pattern, /, *operands: PatternLike, **parameters: Any) -> Pattern:
    """`is_op(kind, inner, ...)`, or else `inner` alone."""
    return is_op(kind, inner, *operands, **parameters) | inner
