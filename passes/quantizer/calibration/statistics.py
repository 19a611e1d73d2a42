"""All that calibration learns of a model. It can be saved, merged and used again with other options."""

import copy
import json
import os
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from ....backends.files import replacing
from ....dialects.errors import Place, QuantirError
from ....dialects.tensors import Array
from .covariance import Covariance
from .histogram import Histogram
from .summary import Summary

FORMAT = "quantir statistics 1"


@dataclass
class Statistics:
    model: str
    """A fingerprint of the float model."""
    samples: int = 0
    tensors: dict[str, Summary] = field(default_factory=dict, repr=False)
    covariances: dict[str, Covariance] = field(default_factory=dict, repr=False)
    examples: list[tuple[dict[str, Array], list[Array]]] = field(default_factory=list, repr=False)
    """The first few batches, with the float model's outputs. They are the user's data, and are never saved."""

    def merge(self, other: Statistics) -> Statistics:
        """The statistics of both sets of samples together."""
        if (self.model, self.tensors.keys()) != (other.model, other.tensors.keys()):
            raise QuantirError("these statistics are of different models, so they cannot be merged")
        merged = copy.deepcopy(self)
        merged.samples += other.samples
        for key, summary in other.tensors.items():
            merged.tensors[key].merge(copy.deepcopy(summary))
        for key in merged.covariances.keys() & other.covariances.keys():
            merged.covariances[key].merge(other.covariances[key])
        return merged

    def save(self, path: str | os.PathLike[str]) -> None:
        from safetensors.numpy import save_file

        arrays: dict[str, Array] = {}
        tree = _encode(Statistics(self.model, self.samples, self.tensors, self.covariances), arrays)
        with replacing(path) as scratch:
            scratch.touch()  # so that a missing folder is an OSError
            save_file(arrays, scratch, {FORMAT: json.dumps(tree)})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Statistics:
        from safetensors import SafetensorError, safe_open

        try:
            with safe_open(os.fspath(path), "numpy") as file:
                return _decode(json.loads(file.metadata()[FORMAT]), file)
        except OSError as error:
            raise QuantirError(f"cannot read the file: {error.strerror or error}", Place(str(path))) from None
        except SafetensorError, KeyError, TypeError, ValueError:
            raise QuantirError("this is no whole file of statistics; calibrate again", Place(str(path))) from None


_CLASSES = {cls.__name__: cls for cls in (Statistics, Summary, Histogram, Covariance)}


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    """`value` for JSON, as a scalar or a pair of a kind and its content. Arrays go to `arrays`."""
    if isinstance(value, np.ndarray):
        arrays[key := str(len(arrays))] = np.ascontiguousarray(value)
        return ["array", key]
    if isinstance(value, list):
        return ["list", [_encode(item, arrays) for item in value]]
    if is_dataclass(value) or isinstance(value, dict):
        items = value if isinstance(value, dict) else {f.name: getattr(value, f.name) for f in fields(value)}
        return [type(value).__name__, {key: _encode(item, arrays) for key, item in items.items()}]
    return value


def _decode(tree: Any, file: Any) -> Any:
    if not isinstance(tree, list):
        return tree
    kind, content = tree
    if kind == "array":
        return file.get_tensor(content)
    if kind == "list":
        return [_decode(item, file) for item in content]
    items = {key: _decode(item, file) for key, item in dict(content).items()}
    return items if kind == "dict" else _CLASSES[kind](**items)
