"""What rewriting passes share."""

from .driver import replace, rewrite

__all__ = ["replace", "rewrite"]
