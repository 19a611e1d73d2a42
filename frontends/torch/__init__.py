"""The torch frontend: exported programs, from memory or from a `.pt2` file. Only the former needs torch."""

from .archive import read
from .ops import OPS

__all__ = ["OPS", "read"]
