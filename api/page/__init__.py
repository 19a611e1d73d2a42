"""A comparison as one web page. Names reach it only through the template, which escapes them."""

import math
from importlib.resources import files

import jinja2

from ...passes.analysis.spread import Histogram
from .. import units
from ..comparison import Comparison
from .depth_chart import depth_chart


def render(comparison: Comparison, title: str) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    spellings = units.size, units.share, units.small_share, units.decibels, units.milliseconds
    environment.filters |= {function.__name__: function for function in (*spellings, outline, place, sort_key)}
    template = environment.from_string(files(__name__).joinpath("page.jinja").read_text("utf-8"))
    positions = {id(layer): position for position, layer in enumerate(comparison.layers)}
    worst = [positions[id(layer)] for layer in comparison.worst]
    chart = depth_chart(comparison.layers, worst) if comparison.layers else ""
    return template.render(title=title, found=comparison, worst=worst, chart=chart)


def outline(histogram: Histogram) -> str:
    """An SVG path in a box of 100 by 100. Heights are logarithmic, since the tails decide the range."""
    top, width = math.log1p(max(histogram.counts)) or 1, 100 / len(histogram.counts)
    steps = (f"V{100 - 96 * math.log1p(count) / top:.0f}h{width:g}" for count in histogram.counts)
    return f"M0 100{''.join(steps)}V100z"


def place(value: float, histogram: Histogram) -> float:
    return round(100 * (value - histogram.low) / (histogram.high - histogram.low), 2)


def sort_key(value: float | None, missing: float = 1000) -> float:
    return missing if value is None else min(max(value, -999), 999)
