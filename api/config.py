"""`quantir.QConfig`."""

from ..passes.quantizer.config import PRESETS, TARGETS, QConfig

__all__ = ["PRESETS", "TARGETS", "QConfig"]
