"""Running a model: what `quantir.compile` returns, and what calibration uses."""

from .runner import Runner

__all__ = ["Runner"]
