"""How `cpu-expand` spells each op in the few that have native kernels."""

from . import movement, products, quantized, reductions  # noqa: F401
from .registry import EXPANSIONS

__all__ = ["EXPANSIONS"]
