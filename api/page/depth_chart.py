"""The error along the depth of the network."""

import io
import math
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..comparison import Layer

_RANGE = -20, 70
"""In dB. Above it lies float rounding."""
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "quantir",
    "font.size": 9,
    "axes.edgecolor": "#c9ced6",
}


def depth_chart(layers: list[Layer], worst: list[int]) -> str:
    """An SVG element. Layers appear in it by number only."""
    numbers = range(1, len(layers) + 1)
    own, total = ([_shown(getattr(layer, kind)) for layer in layers] for kind in ("own", "total"))
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(11, 3.1), layout="constrained")
        axes = figure.subplots()
        axes.plot(numbers, total, color="#39424e", linewidth=1.6, label="total, with what it inherits")
        axes.scatter(numbers, own, 18, color="#2f7ed8", label="the layer's own", zorder=3)
        blamed = [(index + 1, own[index]) for index in worst]
        axes.scatter([x for x, _ in blamed], [y for _, y in blamed], 44, color="#d1342f", label="matters", zorder=4)
        for point in blamed:
            axes.annotate(str(point[0]), point, (6, 4), textcoords="offset points", color="#d1342f", weight="bold")
        axes.set(xlabel="Layer", ylabel="SQNR in dB (noisier is higher)", xlim=(0, len(layers) + 1), ymargin=0.12)
        axes.invert_yaxis()
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(axis="y", color="#eceff3")
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper right", ncols=3, frameon=False)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]


def _shown(sqnr: float) -> float:
    return math.nan if sqnr > _RANGE[1] else max(sqnr, _RANGE[0])
