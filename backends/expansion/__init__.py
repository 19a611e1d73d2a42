"""Spelling an op in simpler ones, with the same arithmetic, for an export whose format lacks it."""

from . import floats, integers, layers, movement, rows  # noqa: F401  (importing a module registers its rules)
from .driver import Inexpressible, translate

__all__ = ["Inexpressible", "translate"]
