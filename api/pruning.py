"""`quantir.prune`, and the same from file to file."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from ..backends.files import replacing
from ..dialects import graph
from ..dialects.errors import Place, QuantirError
from ..dialects.names import input_names
from ..dialects.shapes import solve_sizes, specialize
from ..frontends.binding import Params
from ..frontends.paddle.files import is_paddle, open_program
from ..frontends.paddle.pruning import pruned_files
from ..passes.extract_subgraph import ExtractSubgraph
from ..passes.pruning.lookup import Tensors
from .loading import Shapes, load
from .saving import save

Names = Iterable[str] | str | None


def prune(module: ModuleOp, inputs: Names = None, outputs: Names = None, shapes: Shapes | None = None) -> ModuleOp:
    """The part of a model between the tensors `inputs` and `outputs`, which are the model's own by default.

    `shapes` fixes the shapes of inputs, old or new.
    """
    result = module.clone()
    _prune_in_place(result, inputs, outputs, shapes)
    return result


def prune_file(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    inputs: Names = (),
    outputs: Names = (),
    params: Params | None = None,
    shapes: Shapes | None = None,
) -> None:
    """Writes a saved model, or a Paddle model again if `output` is a folder or has no suffix."""
    target = Path(output)
    is_folder = target.is_dir() or os.fspath(output).endswith(("/", os.sep))
    if (is_folder or not target.suffix) and is_paddle(Path(model)):
        if params is not None:
            raise QuantirError("a Paddle model is written with its own weights; leave out --params")
        return _prune_paddle(Path(model), target, inputs, outputs, shapes)
    if is_folder or target.suffix.lower() in (".onnx", ".relay", ".json", ".pdmodel", ".pt2"):
        message = "prune writes an .mlir file, or a folder for a Paddle model; `quantir export` writes other formats"
        raise QuantirError(message, Place(str(output)))
    module = load(model, params, shapes)
    _prune_in_place(module, inputs, outputs, shapes)
    save(module, output)


def _prune_in_place(module: ModuleOp, inputs: Names, outputs: Names, shapes: Shapes | None) -> None:
    function = graph.main(module)
    tensors = Tensors(function)
    pending = {tensors.find(name)[0]: shape for name, shape in (shapes or {}).items()}

    def fix_inputs() -> None:
        given = {name: pending.pop(name) for name in input_names(function) if name in pending}
        if given and (sizes := solve_sizes(function, given)):
            specialize(function, sizes)

    fix_inputs()
    ExtractSubgraph(_names(inputs), _names(outputs)).apply(Context(), module)
    fix_inputs()


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _prune_paddle(model: Path, folder: Path, inputs: Names, outputs: Names, shapes: Shapes | None) -> None:
    program = open_program(model)
    if folder.resolve() == program.path.parent.resolve():
        raise QuantirError("this folder holds the model itself; choose another", Place(str(folder)))
    files = pruned_files(program, _names(inputs), _names(outputs), shapes or {})
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise QuantirError(f"cannot make the folder: {error.strerror}", Place(str(folder))) from None
    with ExitStack() as writes:  # no file takes its place until all are written
        for name, content in files.items():
            writes.enter_context(replacing(folder / name)).write_bytes(content)
