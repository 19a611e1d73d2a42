"""Dimensions: integers, or expressions over named sizes, each of which is at least 1.

An expression is a polynomial in normal form, so that sizes reached by different routes compare equal.
"""

import ast
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


class Call(NamedTuple):
    """A factor that is no polynomial: `//`, `min` or `max` of two dimensions."""

    function: str
    left: Dim
    right: Dim

    def __str__(self) -> str:
        if self.function != "//":
            return f"{self.function}({self.left}, {self.right})"
        left, right = (side if str(side).isalnum() else f"({side})" for side in (self.left, self.right))
        return f"({left} // {right})"


type Monomial = tuple[str | Call, ...]


@dataclass(frozen=True)
class Expr:
    terms: tuple[tuple[Monomial, int], ...]

    def __add__(self, other: Dim) -> Dim:
        return _collect([*self.terms, *_terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        return _collect(
            (tuple(sorted(mine + theirs, key=str)), weight * factor)
            for mine, weight in self.terms
            for theirs, factor in _terms(other)
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        if isinstance(other, Expr):
            quotient = _exact_quotient(self, other)
            return _factor(Call("//", self, other)) if quotient is None else quotient
        return _divide(self, int(other)) if other > 0 else -self // -other if other else 1 // other

    def __rfloordiv__(self, other: int) -> Dim:
        return _factor(Call("//", int(other), self)) if other else 0

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: int) -> Dim:
        return other - other // self * self

    def __repr__(self) -> str:
        text = ""
        for monomial, weight in self.terms:
            factors = [*([abs(weight)] if abs(weight) != 1 or not monomial else []), *monomial]
            sign = (" - " if weight < 0 else " + ") if text else "-" * (weight < 0)
            text += sign + " * ".join(map(str, factors))
        return text


type Dim = int | Expr
type Shape = tuple[Dim, ...]


def symbol(name: str) -> Expr:
    """The size called `name`, which must be an identifier."""
    return _factor(name)


def minimum(left: Dim, right: Dim) -> Dim:
    return left if at_least(right, left) else right if at_least(left, right) else _call("min", left, right)


def maximum(left: Dim, right: Dim) -> Dim:
    return left if at_least(left, right) else right if at_least(right, left) else _call("max", left, right)


def ceil_div(left: Dim, right: Dim) -> Dim:
    return (left + right - 1) // right


def product(dims: Iterable[Dim]) -> Dim:
    return math.prod(dims)  # pyright: ignore


def at_least(left: Dim, right: Dim) -> bool:
    """Whether `left >= right` provably holds for all sizes."""
    return _lower_bound(left - right) >= 0


def symbols(dim: Dim) -> set[str]:
    factors = [factor for monomial, _ in _terms(dim) for factor in monomial]
    return set().union(*({f} if isinstance(f, str) else symbols(f.left) | symbols(f.right) for f in factors))


def substitute(dim: Dim, sizes: Mapping[str, Dim]) -> Dim:
    def value(factor: str | Call) -> Dim:
        if isinstance(factor, str):
            return sizes.get(factor, symbol(factor))
        return _FUNCTIONS[factor.function](substitute(factor.left, sizes), substitute(factor.right, sizes))

    if not isinstance(dim, Expr):
        return dim
    return sum(weight * product(map(value, monomial)) for monomial, weight in dim.terms)


def parse_dim(text: str) -> Dim:
    """Read an expression as `repr` writes it. Raises ValueError for any other text."""

    def value(node: ast.expr) -> Dim:
        match node:
            case ast.Constant(value=int() as number):
                return number
            case ast.Name(id=name):
                return symbol(name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -value(operand)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.Call(func=ast.Name(id="min" | "max" as name), args=[left, right]):
                return _FUNCTIONS[name](value(left), value(right))
        raise ValueError(f"'{text}' is no dimension")

    try:
        return value(ast.parse(text.strip(), mode="eval").body)
    except SyntaxError, ZeroDivisionError, RecursionError, MemoryError:
        raise ValueError(f"'{text}' is no dimension") from None


def _terms(dim: Dim) -> tuple[tuple[Monomial, int], ...]:
    return dim.terms if isinstance(dim, Expr) else (((), operator.index(dim)),)


def _factor(factor: str | Call) -> Expr:
    return Expr((((factor,), 1),))


def _call(function: str, left: Dim, right: Dim) -> Expr:
    return _factor(Call(function, *sorted((left, right), key=str)))


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    weights: Counter[Monomial] = Counter()
    for monomial, weight in terms:
        weights[monomial] += weight
    kept = [term for term in weights.items() if term[1]]
    if all(not monomial for monomial, _ in kept):
        return weights[()]
    return Expr(tuple(sorted(kept, key=lambda term: (-len(term[0]), [str(f) for f in term[0]]))))


def _divide(dividend: Expr, divisor: int) -> Dim:
    whole = _collect((monomial, weight // divisor) for monomial, weight in dividend.terms)
    rest = dividend - whole * divisor
    if not isinstance(rest, Expr):
        return whole
    for monomial, weight in rest.terms:
        match monomial:
            # (a // b + c) // d = (a + b c) // (b d), which keeps a stack of strided layers flat.
            case (Call("//", inner, int() as inner_divisor) as call,) if weight == 1:
                return whole + (inner + (rest - _factor(call)) * inner_divisor) // (inner_divisor * divisor)
    common = math.gcd(divisor, *(weight for monomial, weight in rest.terms if monomial))
    rest = _collect((monomial, weight // common) for monomial, weight in rest.terms)
    return whole + _factor(Call("//", rest, divisor // common))


def _exact_quotient(dividend: Dim, divisor: Expr) -> Dim | None:
    """Long division, where it leaves no remainder."""
    (lead, lead_weight), quotient = divisor.terms[0], 0
    while dividend != 0:
        monomial, weight = _terms(dividend)[0]
        if weight % lead_weight or Counter(lead) - Counter(monomial):
            return None
        step = _collect([(tuple((Counter(monomial) - Counter(lead)).elements()), weight // lead_weight)])
        quotient, dividend = quotient + step, dividend - step * divisor
    return quotient


def _lower_bound(dim: Dim) -> float:
    def bound(factor: str | Call) -> float:
        if isinstance(factor, str):
            return 1
        left, right = _lower_bound(factor.left), _lower_bound(factor.right)
        if factor.function != "//":
            return min(left, right) if factor.function == "min" else max(left, right)
        return -math.inf if left < 0 else left // right if isinstance(factor.right, int) else 0

    total = 0.0
    for monomial, weight in _terms(dim):
        bounds = [bound(factor) for factor in monomial]
        if monomial and (weight < 0 or min(bounds) < 0):
            return -math.inf
        total += weight * math.prod(bounds)
    return total


_FUNCTIONS: dict[str, Callable[[Any, Any], Dim]] = {"//": operator.floordiv, "min": minimum, "max": maximum}
_OPERATORS: dict[type, Callable[[Any, Any], Dim]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
