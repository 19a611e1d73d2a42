"""`quantir.load`: one door for every format."""

import importlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from ..dialects import graph
from ..dialects.errors import Place, QuantirError
from ..dialects.names import input_names, read_location
from ..dialects.shapes import solve_sizes, specialize
from ..frontends.binding import Binding, Params

type Shapes = Mapping[str, Sequence[int]]

_BINARY_FRONTENDS = {".onnx": "onnx", ".pt2": "torch"}
_PADDLE_SUFFIXES = (".pdmodel", ".pdiparams", ".json", "__model__")
_NOT_MODELS = {
    **dict.fromkeys((".so", ".dylib", ".dll"), "a native export is code, which only `quantir.compile` opens"),
    **dict.fromkeys((".pt", ".pth", ".pkl", ".ckpt"), "a pickle could run code; export the model as .pt2 or .onnx"),
    **dict.fromkeys((".safetensors", ".params", ".npz"), "this holds only arrays; give it as --params of a model"),
    ".weights": "this holds only a saved model's constants; open the .mlir file beside it",
}
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Where Relay begins, below whatever a notebook or a logger printed first.
_RELAY_START = re.compile(
    r"""^(?:(?![ \t]*(?://|%))[^\n"]{0,200}?[:\]-])??[ \t]*
        (?=\#\[version | def\s+@ | fn\s*\( | free_var\s+% | type\ \w+(?:\[[^\]\n]*\])?\ \{ | /\*\s)""",
    re.MULTILINE | re.VERBOSE,
)
_JSON_START = re.compile(r'\s*\{\s*"')


def load(path: str | os.PathLike[str], params: Params | None = None, shapes: Shapes | None = None) -> ModuleOp:
    """Open a model. `params` binds weights by name, from a file or a mapping; `shapes` fixes the shapes of inputs."""
    file, suffix = Path(path), Path(path).suffix.lower()
    try:
        file.stat()
        if suffix in _NOT_MODELS:
            raise QuantirError(_NOT_MODELS[suffix], Place(str(path)))
        frontend = _BINARY_FRONTENDS.get(suffix) or ("paddle" if _is_paddle(file) else None)
        if frontend is None:
            if not (text := file.read_text("utf-8-sig")) or text.isspace():
                raise QuantirError("the file is empty", Place(str(path)))
            return parse(text, os.fspath(path), params=params, shapes=shapes)
    except OSError as error:
        raise QuantirError(f"cannot read the model: {error.strerror}", Place(str(path))) from None
    except UnicodeDecodeError:
        message = "the model must be Relay or MLIR text in UTF-8, or an .onnx, .pt2 or Paddle file"
        raise QuantirError(message, Place(str(path))) from None
    module = importlib.import_module(f"..frontends.{frontend}", __package__).read(file, shapes)
    return _bound(module, None if params is None else Binding(params), shapes)


def parse(
    text: str, file: str = "<text>", first_line: int = 1, params: Params | None = None, shapes: Shapes | None = None
) -> ModuleOp:
    """Read Relay or MLIR text. `file` and `first_line` say where it comes from."""
    text, binding = _COLOUR.sub("", text.removeprefix("\ufeff")), None if params is None else Binding(params)
    if _JSON_START.match(text) or file.lower().endswith(".json"):
        from ..frontends.relay import read_json

        module = read_json("\n" * (first_line - 1) + text, file, binding, shapes)
    elif (start := _RELAY_START.search(text)) or file.lower().endswith(".relay"):
        from ..frontends.relay import read_text

        skipped = text[: start.end()] if start else ""
        blank = "\n" * (first_line - 1 + skipped.count("\n")) + " " * len(skipped.rpartition("\n")[2])
        module = read_text(blank + text[len(skipped) :], file, binding, shapes)
    else:
        from ..frontends import mlir

        module = mlir.parse(text, file, first_line)
    return _bound(module, binding, shapes)


def _is_paddle(file: Path) -> bool:
    if not file.is_dir():
        if not file.name.lower().endswith(_PADDLE_SUFFIXES) or not file.is_file():
            return False
        with file.open("rb") as stream:
            if b'"root"' in stream.read(32):  # TVM's JSON
                return False
    from ..frontends import paddle

    return paddle.is_paddle(file)


def _bound(module: ModuleOp, binding: Binding | None, shapes: Shapes | None) -> ModuleOp:
    if binding:
        binding.bind(graph.main(module))
        binding.require_complete(graph.main(module), shapes or {}, "Add it, or give its --shape if it is an input")
    if shapes:
        function = graph.main(module)
        # A frontend has already used the shape of a tensor inside the model.
        inner = {name for op in function.body.block.ops for name in read_location(op)[0]} - {*input_names(function)}
        if sizes := solve_sizes(function, {name: shape for name, shape in shapes.items() if name not in inner}):
            specialize(function, sizes)
    return module
