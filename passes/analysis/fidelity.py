"""How near a quantized model's outputs are to the float model's."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...dialects.errors import QuantirError
from ...dialects.tensors import Array
from ...frontends.data import Batch
from ..execution import Runner
from .noise import Noise


class OutputError(NamedTuple):
    name: str
    sqnr: float | None
    """In dB. None for integers, such as class numbers, whose differences are no noise."""
    agreement: float | None
    """The share of equal integers, or of rows with the same top class. None if the output has no classes."""


class Fidelity(NamedTuple):
    samples: int
    outputs: list[OutputError]
    top1: tuple[float, float] | None
    """The share of right classes in the first output, for the float and the quantized model."""

    @property
    def sqnr(self) -> float | None:
        """That of the worst output."""
        return min((output.sqnr for output in self.outputs if output.sqnr is not None), default=None)


@dataclass
class _Tally:
    noise: Noise = field(default_factory=Noise)
    is_float: bool = True
    equal: int = 0
    rows: int = 0

    def add(self, name: str, exact: Array, found: Array) -> None:
        if exact.shape != found.shape:
            shapes = f"shape {list(exact.shape)} in one model and {list(found.shape)} in the other"
            raise QuantirError(f"output '{name}' has {shapes}; compare a model with its own quantized form")
        self.is_float = exact.dtype.kind == "f"
        self.noise.add(exact, found)
        if (classes := _classes(exact)) is not None:
            self.equal += int(np.sum(classes == _classes(found)))
            self.rows += classes.size

    def result(self, name: str) -> OutputError:
        return OutputError(
            name, self.noise.sqnr if self.is_float else None, self.equal / self.rows if self.rows else None
        )


def measure(
    exact: Runner, quantized: Runner, data: Iterable[Batch], axes: list[int | None], labels: Array | None = None
) -> Fidelity:
    """`axes` says where each output has its samples."""
    names, samples = exact.output_names, 0
    tallies, predictions = [_Tally() for _ in names], []
    for batch in data:
        expected, found = (batch.trimmed(run(batch.arrays), axes) for run in (exact, quantized))
        for tally, name, wanted, given in zip(tallies, names, expected, found, strict=True):
            tally.add(name, wanted, given)
        if labels is not None:
            predictions.append([_predictions(names[0], outputs[0]) for outputs in (expected, found)])
        samples += batch.real
    top1 = None if labels is None else _top1(np.concatenate(predictions, axis=1), labels)
    return Fidelity(samples, list(map(_Tally.result, tallies, names, strict=True)), top1)


def _classes(output: Array) -> Array | None:
    if output.dtype.kind != "f":
        return output
    if output.ndim == 4 and output.shape[2:] == (1, 1):  # a classifier that ends in a convolution
        output = output[:, :, 0, 0]
    return output.argmax(-1) if 1 <= output.ndim <= 3 and output.shape[-1] > 1 else None


def _predictions(name: str, output: Array) -> Array:
    if (classes := _classes(output)) is None:
        raise QuantirError(
            f"output '{name}' of shape {list(output.shape)} has no axis of classes; leave out the labels"
        )
    return classes.ravel()


def _top1(predictions: Array, labels: Array) -> tuple[float, float]:
    count = predictions.shape[1]
    if labels.size != count and labels.ndim == 2 and len(labels) == count:  # one-hot
        labels = labels.argmax(-1)
    if labels.size != count:
        raise QuantirError(f"there are {labels.size} labels for {count} predictions; give one class number for each")
    exact, quantized = (predictions == labels.ravel()).mean(axis=1).tolist()
    return exact, quantized
