"""Options that several commands share."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from ...dialects.errors import QuantirError
from ..shape_option import parse_shapes

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

type Command = Callable[..., None]

# Click's own checks would report a missing file as wrong usage.
PATH = click.Path(path_type=Path, readable=False)


class Model(NamedTuple):
    path: Path
    params: Path | None
    shapes: dict[str, tuple[int, ...]] | None

    def load(self) -> ModuleOp:
        from ...api.loading import load

        return load(self.path, self.params, self.shapes)


def model(command: Command) -> Command:
    """MODEL, `--params` and `--shape`, passed on as `model`."""

    @click.argument("path", metavar="MODEL", type=PATH)
    @click.option("--params", type=PATH, metavar="FILE", help="Weights by name: safetensors, npz or TVM .params.")
    @click.option("--shape", multiple=True, metavar="NAME=1x3x224x224", help="Fix an input's shape. Repeatable.")
    @functools.wraps(command)
    def with_model(path: Path, params: Path | None, shape: tuple[str, ...], **others: Any) -> None:
        try:
            shapes = parse_shapes(shape)
        except QuantirError as error:
            raise click.UsageError(str(error)) from None
        try:
            command(model=Model(path, params, shapes or None), **others)
        except QuantirError as error:
            from ...passes.execution.support import UnsupportedOps

            given = [*(["--params", str(params)] if params else []), *(w for text in shape for w in ("--shape", text))]
            raise (error.with_options(given) if isinstance(error, UnsupportedOps) else error) from None

    return with_model


def numbers(kind: type, _: click.Context, __: click.Parameter, text: str | None) -> tuple[Any, ...] | None:
    try:
        return None if text is None else tuple(map(kind, re.split("[x, ]+", text.strip("[]() "))))
    except ValueError:
        raise click.BadParameter(f"{text!r} is no list of numbers") from None


def pictures(command: Command) -> Command:
    """The preprocessing of pictures, passed on as `data`: a function from a path to data."""
    reals, integers = functools.partial(numbers, float), functools.partial(numbers, int)

    @click.option("--mean", metavar="R,G,B", callback=reals, help="Pictures: taken from pixel / 255. [ImageNet's]")
    @click.option("--std", metavar="R,G,B", callback=reals, help="Pictures: the divisor after that. [ImageNet's]")
    @click.option("--resize", type=click.IntRange(1), metavar="N", help="Pictures: shorter side before the centre cut.")
    @click.option("--size", metavar="HxW", callback=integers, help="Pictures: size, if the model's is open. [224x224]")
    @click.option("--stretch", is_flag=True, help="Pictures: scale both sides to fit, and cut nothing.")
    @click.option("--bgr", is_flag=True, help="Pictures: blue first.")
    @functools.wraps(command)
    def with_pictures(**given: Any) -> None:
        from ...frontends.data import ImageFolder

        chosen = {name: given.pop(name) for name in ("mean", "std", "resize", "size", "stretch", "bgr")}
        if size := chosen["size"]:
            if len(size) > 2:
                raise click.UsageError("--size takes a height and a width")
            chosen["size"] = size[0], size[-1]
        command(data=functools.partial(ImageFolder, **chosen), **given)

    return with_pictures


def output(help: str) -> Callable[[Command], Command]:
    return click.option("-o", "--output", type=PATH, metavar="OUT", required=True, help=help)


def backend(command: Command) -> Command:
    threads = click.option("--threads", type=click.IntRange(1), metavar="N", help="[all cores]")
    choice = click.Choice(["native", "reference"])
    return click.option("--backend", type=choice, default="native", show_default=True)(threads(command))
