"""Running a model over a whole set of data."""

import os
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..backends.files import replacing
from ..dialects import graph
from ..dialects.errors import QuantirError
from ..dialects.tensors import Array
from ..frontends.data import Batches, batches, economical_batch_size, with_progress
from ..passes.execution import Runner


def open_data(data: Any, module: ModuleOp, allow_nan: bool = False) -> Batches:
    function = graph.main(module)
    return batches(data, function, batch_size=economical_batch_size(function), allow_nan=allow_nan)


def run_all(module: ModuleOp, data: Any, backend: str = "native", threads: int | None = None) -> dict[str, Array]:
    """The outputs for all samples, as `out0`, `out1`, and so on.

    An output whose shape changes from call to call is given for each: `out0_0`, `out0_1`, and so on.
    """
    data = open_data(data, module, allow_nan=True)
    run, axes, calls = Runner(module, backend, threads), data.axis.outputs, list[list[Array]]()
    for batch in with_progress(data, "running"):
        if batch.real < batch.size and None in axes:
            cause = f"out{axes.index(None)} has no axis of samples, so a short batch cannot be filled up"
            raise QuantirError(f"{cause}; give a multiple of {batch.size} samples")
        calls.append(batch.trimmed(run(batch.arrays), axes))
    outputs: dict[str, Array] = {}
    for index, (parts, axis) in enumerate(zip(zip(*calls, strict=True), axes, strict=True)):
        if len({tuple(size for at, size in enumerate(part.shape) if at != axis) for part in parts}) > 1:
            outputs |= {f"out{index}_{call}": part for call, part in enumerate(parts)}
        elif axis is not None:
            outputs[f"out{index}"] = np.concatenate(parts, axis)
        else:
            outputs[f"out{index}"] = np.stack(parts) if len(calls) > 1 else calls[0][index]
    return outputs


def save_arrays(arrays: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """An `.npz` file, or an `.npy` file if the path says so."""
    is_single = os.fspath(path).lower().endswith(".npy")
    if is_single and len(arrays) != 1:
        raise QuantirError(f"an .npy file holds one array, but there are {len(arrays)}; write to an .npz file")
    with replacing(path) as scratch, scratch.open("wb") as file:
        if is_single:
            np.save(file, *arrays.values())
        else:
            np.savez(file, **arrays)
