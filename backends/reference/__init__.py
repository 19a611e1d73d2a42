"""The reference backend: a plain NumPy definition of each op."""

from . import ascend, cpu, elementwise, movement, norms, products, quantized, reductions, softmax, windows  # noqa: F401
from .interpreter import Observer, define, evaluate, is_defined, run

__all__ = ["Observer", "define", "evaluate", "is_defined", "run"]
