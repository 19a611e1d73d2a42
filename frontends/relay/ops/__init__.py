"""The converters, by family. Importing a module registers its ops."""

from . import annotations, elementwise, layers, norms, pools, qnn, reductions, shapes, sources  # noqa: F401
