"""Calibration and evaluation data: files, folders, arrays and iterables, streamed as a model's batches."""

from .axis import economical_batch_size
from .batching import Batch, Batches, batches, with_progress
from .pictures import ImageFolder

__all__ = ["Batch", "Batches", "ImageFolder", "batches", "economical_batch_size", "with_progress"]
