"""Models that are only a signature, for tests of data."""

from quantir.dialects import graph
from quantir.dialects.dims import symbol
from quantir.dialects.tensors import tensor_type


def signature(**inputs):
    """A function that returns its first input. Each input is a shape, which may end in an element type."""
    builder, values = graph.ModelBuilder(), []
    for name, spec in inputs.items():
        *shape, dtype = spec if spec and isinstance(spec[-1], type) else (*spec, "float32")
        values.append(builder.input(name, tensor_type([symbol(d) if isinstance(d, str) else d for d in shape], dtype)))
    return graph.main(builder.finish(values[:1]))
