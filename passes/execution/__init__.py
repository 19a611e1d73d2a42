"""Running a model: what `quantir.compile` returns, and what calibration uses."""

from .library import LibraryRunner, export_native
from .runner import Runner

__all__ = ["LibraryRunner", "Runner", "export_native"]
