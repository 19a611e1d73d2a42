"""`quantir.from_relax`."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ..frontends import relax
from ..frontends.binding import Params


def from_relax(irmodule: Any, params: Params | Sequence[Any] | None = None) -> ModuleOp:
    """Import the `main` of a Relax `IRModule`, before it is legalized.

    `params` is a weights file, arrays by name, or what `relax.frontend.detach_params` gives.
    """
    return relax.read(irmodule, params)
