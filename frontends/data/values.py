"""A user's arrays made into what a model's input takes."""

from typing import Any, Protocol

import numpy as np

from ...dialects.errors import QuantirError
from ...dialects.tensors import Array, DType, Tensor, may_match


class Samples(Protocol):
    """An array that may still be on disk. A slice of axis 0, or `()` for all of it, reads it."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any, /) -> Any: ...


def as_array(name: str, value: Any) -> Array:
    if hasattr(value, "detach"):  # a torch tensor; NumPy has no bfloat16
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    try:
        return np.asarray(value)
    except ValueError:
        raise QuantirError(f"the samples of input '{name}' differ in shape; give each as a batch of its own") from None


def convert(name: str, value: Any, dtype: DType) -> Array:
    """`value` as an array of `dtype`. Floats may lose digits; nothing else may change."""
    array = as_array(name, value)
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "biuf":
        raise QuantirError(f"input '{name}' must hold numbers, but holds {array.dtype}")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    if dtype.kind != "f" and (converted != array).any():
        raise QuantirError(f"input '{name}' takes {dtype}, which cannot hold {array[converted != array].flat[0]}")
    return converted


def require_fit(name: str, shape: tuple[int, ...], tensor: Tensor) -> None:
    """Data holds one sample, samples on axis 0, or a stack of batches. All end in the shape of a sample."""
    sample = tensor.shape[1:]
    leading = len(shape) - len(sample)
    message = f"input '{name}' has shape {list(shape)}, but the model takes {list(tensor.shape)}"
    if not 0 <= leading <= min(tensor.rank, 1) + 1:
        raise QuantirError(f"{message}; stack the samples on axis 0")
    given, front, axes = shape[leading:], range(leading), list(range(leading, len(shape)))
    if may_match(given, sample):
        return
    for layout, wanted, order in (("last", "first", axes[-1:] + axes[:-1]), ("first", "last", axes[1:] + axes[:1])):
        if len(sample) > 1 and may_match(tuple(shape[axis] for axis in order), sample):
            cause = f"the data is channels-{layout} and the model channels-{wanted}"
            raise QuantirError(f"{message}: {cause}; reorder it with transpose{(*front, *order)}")
    raise QuantirError(f"{message}; each sample must have shape {list(sample)}")
