"""Checking an imported torch module against torch itself."""

from collections import Counter

import numpy as np
import torch
from torch.utils import _pytree
from xdsl.context import Context

import quantir
from quantir.dialects import graph
from quantir.dialects.names import input_names
from quantir.passes.simplify import Simplify


class Lambda(torch.nn.Module):
    """`function(x, *layers)` as a module."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, torch.nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def randomized(module):
    """In eval mode, and with no vector left at zero or one, where a mistake could hide."""
    torch.manual_seed(0)
    for tensor in module.state_dict().values():
        if tensor.ndim == 1 and tensor.is_floating_point():
            tensor.add_(torch.rand_like(tensor) * 0.2)
    return module.eval()


def simplified(model):
    model = model.clone()
    Simplify().apply(Context(), model)
    graph.verify(model)
    return model


def census(model):
    return Counter(op.name.removeprefix("nn.") for op in graph.main(model).body.block.ops)


def assert_matches(model, module, inputs, backend="reference", tolerance=1e-4):
    with torch.no_grad():
        expected = module(**inputs) if isinstance(inputs, dict) else module(*(x.clone() for x in inputs))
    expected = [leaf.numpy() for leaf in _pytree.tree_leaves(expected) if leaf is not None]
    names = inputs if isinstance(inputs, dict) else dict(zip(input_names(graph.main(model)), inputs, strict=True))
    found = quantir.compile(model, backend=backend)({name: x.numpy() for name, x in names.items()})
    for index, (mine, theirs) in enumerate(zip(found, expected, strict=True)):
        assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype), f"output {index}"
        peak = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        np.testing.assert_allclose(mine, theirs, 0, tolerance * peak, err_msg=f"output {index}")
