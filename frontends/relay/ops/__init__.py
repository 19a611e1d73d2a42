"""The converters, by family. Importing a module registers its ops."""

from . import (  # noqa: F401
    annotations,
    blocks,
    dynamic,
    elementwise,
    images,
    indexing,
    layers,
    norms,
    pools,
    qnn,
    qnn_layers,
    reductions,
    shapes,
    sources,
)
