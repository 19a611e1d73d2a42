"""Figures as the commands and the report spell them."""

import math


def size(bytes: float) -> str:
    return _scaled(bytes, ("B", "kB", "MB", "GB"))


def count(number: float) -> str:
    return _scaled(number, ("", "k", "M", "G")).strip()


def share(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}%"


def small_share(fraction: float | None) -> str:
    return "-" if fraction is None else "<0.01%" if 0 < fraction < 1e-4 else f"{100 * fraction:.2f}%"


def decibels(sqnr: float | None) -> str:
    return "-" if sqnr is None else "exact" if sqnr == math.inf else f"{sqnr:.1f} dB"


def milliseconds(time: float) -> str:
    return f"{time:.3g} ms" if time < 100 else f"{time:.0f} ms"


def _scaled(number: float, units: tuple[str, ...]) -> str:
    power = sum(number >= 999.5 * 1000**step for step in range(len(units) - 1))
    scaled = number / 1000**power
    return f"{scaled:.{3 if scaled < 999.5 else 6}g} {units[power]}"
