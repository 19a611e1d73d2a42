"""Paddle inference models, as protobuf (`.pdmodel`) or as PIR (`.json`). Paddle itself is not needed."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from .files import is_paddle, open_program
from .ops import OPS
from .translator import translate

__all__ = ["OPS", "is_paddle", "read"]


def read(path: str | os.PathLike[str], shapes: Mapping[str, Sequence[int]] | None = None) -> ModuleOp:
    """`path` is the model's file or its folder. Without a weights file, the weights become inputs."""
    return translate(open_program(Path(path)), shapes or {})
