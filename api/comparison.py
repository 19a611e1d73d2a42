"""What `quantir.compare` finds."""

import builtins
import json
import math
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..backends.files import replacing
from ..passes.analysis.fidelity import OutputError
from ..passes.analysis.noise import FLOAT_ROUNDING
from ..passes.analysis.spread import Histogram

_MOST_BLAMED = 5
_LEAST_BLAME = 0.1


class Both(NamedTuple):
    float: builtins.float
    quantized: builtins.float


class Layer(NamedTuple):
    """Errors are SQNRs in dB, so the lowest is the worst."""

    name: str
    """What a config's `layers` calls it."""
    merged: list[str]
    """Earlier layers that it includes, since the quantized model does not say what their results stand for."""
    tensor: str
    """The source's name for its result."""
    op: str
    precision: str
    own: float
    """Against the float layer, when both read the float model's input."""
    inherited: float
    """The total error of its worst input."""
    total: float
    effect: float | None
    """What its own error alone does to the worst output. Measured only for the noisiest layers."""
    clipped: float | None
    range: tuple[float, float] | None
    histogram: Histogram
    inputs: list[int]
    """The positions of the layers that it reads."""


@dataclass(frozen=True)
class Comparison:
    samples: int
    outputs: list[OutputError]
    top1: Both | None
    size: Both
    """Bytes of weights."""
    latency: Both | None
    """Milliseconds for one call."""
    int8_share: float
    layers: list[Layer]
    """In the order in which they run."""
    layer_samples: int

    @property
    def sqnr(self) -> float | None:
        """That of the worst output, in dB."""
        return min((output.sqnr for output in self.outputs if output.sqnr is not None), default=None)

    @property
    def ranked(self) -> list[Layer]:
        """The layers, those that harm the outputs most first."""
        return sorted(self.layers, key=lambda row: (math.inf if row.effect is None else row.effect, row.own))

    @property
    def worst(self) -> list[Layer]:
        """The few layers that matter: the first, and those with at least a tenth of its noise."""
        noisy = [row for row in self.ranked if row.own < FLOAT_ROUNDING][:_MOST_BLAMED]
        levels = [row.own if row.effect is None else row.effect for row in noisy]
        bar = levels[0] - 10 * math.log10(_LEAST_BLAME) if levels else 0
        return [row for row, level in zip(noisy, levels, strict=True) if level <= bar]

    @property
    def config(self) -> str:
        """TOML that keeps the worst layers in float."""
        names = dict.fromkeys(name for row in self.worst for name in (row.name, *row.merged))
        return "".join(f'[layers."{"".join(map(_in_toml, name))}"]\nprecision = "float"\n' for name in names)

    def to_json(self) -> str:
        """JSON has no infinity, so an SQNR lies within ±999 dB."""
        derived = {"sqnr": self.sqnr, "worst": [row.name for row in self.worst], "config": self.config}
        return json.dumps(_plain(derived | vars(self)), allow_nan=False) + "\n"

    def write_html(self, path: str | os.PathLike[str], title: str = "Float against int8") -> None:
        """One page that needs no other file and no network."""
        from .page import render

        text = render(self, title)
        with replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8", errors="replace")


def _in_toml(character: str) -> str:
    if character in '"\\':
        return f"\\{character}"
    return character if character.isprintable() else f"\\U{ord(character):08X}"


def _plain(value: Any) -> Any:
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else math.copysign(999, value)
    return value
