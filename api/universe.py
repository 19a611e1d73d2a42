"""What stock `xdsl-opt` finds through the `xdsl.universe` entry point. Every run of it imports this, so all is lazy."""

from dataclasses import dataclass
from functools import partial
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.universe import XDSL_UNIVERSE, Universe
from xdsl.utils.frontend import Frontend

from ..passes import get_all_passes


@dataclass(frozen=True)
class RelayFrontend(Frontend):
    name = "relay"

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        from .loading import parse

        return parse(input.read().decode("utf-8-sig"), input_name)


def _dialect(name: str) -> Dialect:
    from ..dialects.text import make_context

    return make_context().get_dialect(name)


def _unclaimed[Loader](ours: dict[str, Loader], theirs: dict[str, Loader]) -> dict[str, Loader]:
    """A name that xDSL has too would stop `xdsl-opt` from starting, for everyone in the environment."""
    return {name: loader for name, loader in ours.items() if name not in theirs}


UNIVERSE = Universe(
    all_dialects=_unclaimed(
        {name: partial(_dialect, name) for name in ("nn", "quant", "cpu")}, XDSL_UNIVERSE.all_dialects
    ),
    all_passes=_unclaimed(get_all_passes(), XDSL_UNIVERSE.all_passes),
    all_frontends=_unclaimed({"relay": lambda: RelayFrontend}, XDSL_UNIVERSE.all_frontends),
)
