"""A part of a Paddle model as a Paddle model. Ops are copied as they are, so they need not be supported."""

from collections.abc import Mapping, Sequence

from ...dialects.errors import QuantirError
from ..cuts import spelled, undetermined
from .files import read_weights
from .program import Instruction, Program, Variable


def pruned_files(
    program: Program, inputs: Sequence[str], outputs: Sequence[str], shapes: Mapping[str, Sequence[int]]
) -> dict[str, bytes]:
    """The contents of each file of the part, by name. Where either list is empty, the model's own stay."""
    offered = list(dict.fromkeys(_find(program, name)[1] for name in inputs)) or program.feeds
    fetches = [_find(program, name) for name in outputs] or program.fetches
    kept, needed = _needed(program, set(offered), {name for _, name in fetches})
    if missing := [name for name in program.feeds if name in needed and name not in offered]:
        raise undetermined(missing)
    fixed = {_find(program, name)[1]: tuple(shape) for name, shape in shapes.items()}
    feeds = {name: _feed(program, name, fixed.get(name)) for name in offered if name in needed}
    stored, stem = read_weights(program), program.path.stem if program.path.suffix else "inference"
    weights = [name for name in program.weights if name in needed and name not in feeds]
    files = {stem + program.SUFFIX: program.rewritten(kept, feeds, fetches, weights)}
    if stored or not program.weights:
        files[f"{stem}.pdiparams"] = b"".join(stored[name].record for name in weights)
    return files


def _find(program: Program, name: str) -> tuple[str, str]:
    """What to call the tensor as an output, and its own name."""
    labels = dict(program.fetches)
    name = spelled(name, program.variables.keys() | labels)
    return name, labels.get(name, name)


def _feed(program: Program, name: str, shape: tuple[int, ...] | None) -> Variable:
    declared = program.variables.get(name)
    if declared is None or declared.dtype is None:
        raise QuantirError(f"{name!r} cannot be an input, since its type is not supported", program.place)
    if shape is not None and len(shape) != len(declared.shape):
        raise QuantirError(
            f"{name!r} has shape {list(declared.shape)}, which {list(shape)} does not fit", program.place
        )
    return declared._replace(shape=shape or declared.shape)


def _needed(program: Program, fed: set[str], wanted: set[str]) -> tuple[list[Instruction], set[str]]:
    """The ops that compute `wanted`, and the names that they read. A name that is fed stands for its last write."""
    kept: list[Instruction] = []
    needed, live, fed = set(wanted), wanted - fed, set(fed)
    for op in reversed(program.instructions):
        fed.difference_update(op.writes)
        if not live.isdisjoint([*op.writes, *op.updates]):
            kept.append(op)
            live.difference_update(op.writes)
            live.update(name for name in op.reads if name not in fed)
            needed.update(op.reads)
    return kept[::-1], needed
