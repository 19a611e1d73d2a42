"""Chunks of any size cut and joined into the batches that a model takes, with no sample dropped."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.func import FuncOp

from ...dialects.errors import Place, QuantirError
from ...dialects.names import input_names
from ...dialects.tensors import Array, info, may_match
from .axis import batch_axis
from .sources import Chunk, by_name, open_source
from .values import Samples, convert


class Batch(NamedTuple):
    arrays: dict[str, Array]
    """One call's inputs, in the model's order and element types."""
    real: int
    """How many of the samples are real. Those after them repeat them, to fill the batch."""
    size: int

    def trimmed(self, outputs: list[Array], axes: list[int | None]) -> list[Array]:
        """A call's outputs without the repeated samples, where they have an axis of samples."""
        is_full = self.real == self.size
        return [out if is_full or axis is None else out[: self.real] for out, axis in zip(outputs, axes, strict=True)]


class _Cut(NamedTuple):
    """How one input's array divides into calls."""

    array: Samples
    calls: int
    rows: int
    step: int | None
    """Rows for a call. None if each row is a whole batch, and 0 if the array is used in one piece."""

    def piece(self, call: int) -> Any:
        if self.step is None:
            return self.array[call : call + 1][0]
        return self.array[call * self.step : (call + 1) * self.step] if self.step else self.array[()]


class Batches:
    """Iterate over it for the batches; again too, unless the data is a one-shot iterator."""

    def __init__(self, data: Any, function: FuncOp, batch_size: int, allow_nan: bool) -> None:
        self.inputs = dict(zip(input_names(function), map(info, function.args), strict=True))
        self.axis, self._allow_nan = batch_axis(function), allow_nan
        self._size = self.axis.size or (batch_size if self.axis.is_separable else None)
        self._source = source = open_source(data, self.inputs)
        self.preprocessing = source.preprocessing
        """What is done to pictures, in words."""
        self.total = sum(map(self._count, source.chunks())) if source.is_listed else source.total
        """The number of samples, if it is known."""
        if self.total == 0:
            raise self._empty()

    def __iter__(self) -> Iterator[Batch]:
        waiting: list[dict[str, Array]] = []
        rows, is_empty = 0, True
        for piece in self._pieces():
            is_empty = False
            if waiting and not self._can_join(waiting[0], piece):
                yield from self._batches(waiting, rows)
                waiting, rows = [], 0
            waiting.append(piece)
            rows += self._rows(piece)
            if not self._size or rows >= self._size:
                joined, rest = self._join(waiting), rows % self._size if self._size else 0
                yield from self._batches([joined], rows - rest)
                waiting, rows = [self._select(joined, slice(-rest, None))] if rest else [], rest
        if is_empty:
            raise self._empty()
        if waiting:
            yield from self._batches(waiting, rows)

    def _batches(self, pieces: list[dict[str, Array]], rows: int) -> Iterator[Batch]:
        joined, step = self._join(pieces), self._size or rows
        for start in range(0, rows, step):
            real = min(step, rows - start)
            size = self.axis.size or real
            chosen = slice(start, start + real) if real == size else start + np.arange(size) % real
            yield Batch(self._select(joined, chosen), real, size)

    def _can_join(self, first: dict[str, Array], second: dict[str, Array]) -> bool:
        return all(
            array.shape[1:] == second[name].shape[1:]
            if name in self.axis.inputs
            else np.array_equal(array, second[name])
            for name, array in first.items()
        )

    def _join(self, pieces: list[dict[str, Array]]) -> dict[str, Array]:
        names = self.axis.inputs if len(pieces) > 1 else []
        return pieces[0] | {name: np.concatenate([piece[name] for piece in pieces]) for name in names}

    def _select(self, piece: dict[str, Array], rows: Any) -> dict[str, Array]:
        return piece | {name: piece[name][rows] for name in self.axis.inputs} if self._size else piece

    def _rows(self, piece: dict[str, Array]) -> int:
        return len(piece[self.axis.inputs[0]]) if self.axis.inputs else 1

    def _pieces(self) -> Iterator[dict[str, Array]]:
        seen = 0
        for chunk in self._source.chunks():
            with _located(chunk.place):
                cuts = self._cuts(chunk)
                seen = 0 if chunk.place else seen
                shared = {name: self._read(name, cut, 0, seen) for name, cut in cuts.items() if cut.calls == 1}
                for call in range(max((cut.calls for cut in cuts.values()), default=0)):
                    piece = {n: shared[n] if n in shared else self._read(n, cut, call, seen) for n, cut in cuts.items()}
                    seen += self._rows(piece)
                    yield piece

    def _read(self, name: str, cut: _Cut, call: int, seen: int) -> Array:
        tensor = self.inputs[name]
        # A copy, since a generator may fill the same buffer again.
        array = np.array(convert(name, cut.piece(call), tensor.dtype), order="C", ndmin=tensor.rank)
        if name not in self.axis.inputs and not may_match(array.shape, tensor.shape):
            raise QuantirError(f"input '{name}' has shape {list(array.shape)}, but must have {list(tensor.shape)}")
        if not self._allow_nan and tensor.dtype.kind == "f" and (invalid := np.isnan(array)).any():
            sample = seen + (int(np.argwhere(invalid)[0, 0]) if name in self.axis.inputs else 0)
            raise QuantirError(f"input '{name}' holds NaN in sample {sample}; remove or mend that sample")
        return array

    def _cuts(self, chunk: Chunk) -> dict[str, _Cut]:
        """Nothing if the chunk holds no samples."""
        cuts = {name: self._cut(name, array) for name, array in by_name(chunk.content, self.inputs).items()}
        if all(cut.rows == 0 for cut in cuts.values()):
            return {}
        calls = max(cut.calls for cut in cuts.values())
        counts = {name: cuts[name].rows for name in self.axis.inputs if set(self.inputs[name].shape) != {1}}
        if self._size and len(set(counts.values())) > 1:
            held = ", ".join(f"'{name}' has {count}" for name, count in counts.items())
            raise QuantirError(f"the inputs differ in their numbers of samples: {held}")
        for name, cut in cuts.items():
            is_shared = cut.calls == 1 and not (self._size and name in counts)
            if not cut.rows or (cut.calls != calls and not is_shared):
                remedy = "give one for all calls, or one for each"
                raise QuantirError(f"input '{name}' has {cut.calls} values for {calls} calls of the model; {remedy}")
        return cuts

    def _cut(self, name: str, array: Samples) -> _Cut:
        tensor, shape = self.inputs[name], array.shape
        if len(shape) > tensor.rank:
            rows = shape[0] * (shape[1] if tensor.rank else 1)
            return _Cut(array, shape[0], rows, None)
        if len(shape) < tensor.rank or not shape:
            return _Cut(array, 1, int(0 not in shape), 0)
        declared = tensor.shape[0] if isinstance(tensor.shape[0], int) else None
        is_picture = self._source.preprocessing is not None
        step = (self._size if name in self.axis.inputs else declared) or (1 if is_picture else shape[0]) or 1
        return _Cut(array, -(-shape[0] // step), shape[0], step)

    def _count(self, chunk: Chunk) -> int:
        with _located(chunk.place):
            cuts = self._cuts(chunk)
        counts = [cut.rows if name in self.axis.inputs else cut.calls for name, cut in cuts.items()]
        return max(counts, default=0)

    def _empty(self) -> QuantirError:
        cause = "" if self._source.is_listed else " (a generator can be read only once)"
        return QuantirError(f"the data holds no samples{cause}; give at least one", self._source.place)


def batches(data: Any, function: FuncOp, *, batch_size: int = 1, allow_nan: bool = False) -> Batches:
    """`data` as the batches of `function`. `batch_size` counts only where the model leaves it open.

    Files and lists are checked now, as far as their shapes tell. Given `Batches`, it returns them.
    """
    return data if isinstance(data, Batches) else Batches(data, function, batch_size, allow_nan)


def with_progress(data: Batches, label: str) -> Iterator[Batch]:
    """The batches, with a bar on standard error if that is a terminal."""
    from tqdm import tqdm

    with tqdm(desc=label, total=data.total, unit=" samples", disable=None, leave=False) as bar:
        for batch in data:
            yield batch
            bar.update(batch.real)


@contextmanager
def _located(place: Place | None) -> Iterator[None]:
    try:
        yield
    except QuantirError as error:
        raise QuantirError(error.message, error.place or place) from None
