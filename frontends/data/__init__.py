"""Calibration and evaluation data: files, folders, arrays and iterables, streamed as a model's batches."""

from .batching import Batch, Batches, batches
from .pictures import ImageFolder

__all__ = ["Batch", "Batches", "ImageFolder", "batches"]
