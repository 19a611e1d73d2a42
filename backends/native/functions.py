"""Float32 functions on vectors. LLVM would call the C library for each lane."""

import math
from collections.abc import Sequence

import numpy as np

from .code import Value, fma, maximum, minimum, select
from .isa import FLOAT32, INT32

_ROUNDER = 1.5 * 2**23
"""Adding this to a small float leaves the nearest integer in its low bits."""


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Highest power first."""
    total = fma(x, coefficients[0], coefficients[1])
    for coefficient in coefficients[2:]:
        total = fma(total, x, coefficient)
    return total


def _fit_exp(degree: int) -> list[float]:
    """Coefficients for (e^r - 1) / r on [-ln 2 / 2, ln 2 / 2], followed by the 1 that makes e^0 exact."""
    reach = math.log(2) / 2
    fit = np.polynomial.Chebyshev.interpolate(lambda r: np.expm1(r) / r, degree - 1, [-reach, reach])
    return [*fit.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist(), 1.0]


_EXP = _fit_exp(6)


def exp(x: Value) -> Value:
    """Within 2 units of the last place. Results below 2^-126 are zero."""
    bounded = minimum(89.0, maximum(-87.5, x))
    shifted = fma(bounded, math.log2(math.e), _ROUNDER)
    whole = shifted - _ROUNDER
    # ln 2 in two parts, the first so short that its product is exact.
    rest = fma(whole, 0.693359375 - math.log(2), fma(whole, -0.693359375, bounded))
    # Half the power of two, since 2^128 is no float; it is doubled last.
    half_power = ((shifted.view(INT32) + 126) << 23).view(FLOAT32)
    return polynomial(rest, [2 * coefficient for coefficient in _EXP]) * half_power


def sigmoid(x: Value) -> Value:
    return 1 / (1 + exp(-x))


def tanh(x: Value) -> Value:
    series = x * polynomial(x * x, [62 / 2835, -17 / 315, 2 / 15, -1 / 3, 1])
    return select(abs(x) < 0.3, series, 1 - 2 / (1 + exp(x + x)))


def softplus(x: Value) -> Value:
    # log(1 + u) = 2 atanh(u / (2 + u)), whose series is quick for u up to 1.
    small = exp(-abs(x))
    ratio = small / (small + 2)
    return fma(ratio, polynomial(ratio * ratio, [2 / odd for odd in range(15, 0, -2)]), maximum(0.0, x))


def _size(x: Value) -> Value:
    """|x|, bounded where erf has long reached 1, so that `_erfc` stays clear of subnormals, which are slow."""
    return minimum(10, abs(x))


def _erfc(size: Value, factor: float) -> Value:
    """1 - erf(size * factor), within 1e-6: formula 7.1.28 of Abramowitz and Stegun."""
    terms = [0.0000430638, 0.0002765672, 0.0001520143, 0.0092705272, 0.0422820123, 0.0705230784, 1.0]
    base = polynomial(size, [term * factor ** (6 - index) for index, term in enumerate(terms)])
    for _ in range(4):
        base = base * base
    return 1 / base


def erf(x: Value) -> Value:
    terms = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(8, -1, -1)]
    return select(abs(x) < 1, x * polynomial(x * x, terms), (1 - _erfc(_size(x), 1)).call("llvm.copysign", x))


def gelu(x: Value, approximate: bool) -> Value:
    if approximate:
        return x * sigmoid(x * polynomial(x * x, [0.044715 * math.sqrt(8 / math.pi), math.sqrt(8 / math.pi)]))
    return fma(_size(x) * _erfc(_size(x), math.sqrt(0.5)), -0.5, maximum(0.0, x))
