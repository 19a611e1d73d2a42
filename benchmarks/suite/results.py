"""The figures as JSON, Markdown tables and a chart."""

import json
import platform
import re
from importlib import metadata
from pathlib import Path
from typing import Any

type Results = dict[str, dict[str, dict[str, dict[str, float]]]]
"""By model, contender, stage and figure."""

_COLUMNS = {
    "SQNR dB": ("accuracy", "sqnr", ".1f"),
    "Agreement %": ("accuracy", "agreement", ".1f"),
    "Top-1 %": ("accuracy", "top1", ".1f"),
    "Latency ms": ("latency", "median", ".2f"),
    "Speed": ("latency", "speed", ".2f"),
    "Quantize s": ("quantize", "seconds", ".1f"),
    "With cached code s": ("requantize", "seconds", ".1f"),
    "Peak GB": ("quantize", "peak_gb", ".2f"),
    "Compile s": ("compile", "cold", ".2f"),
    "From cache s": ("compile", "cached", ".2f"),
}
_PEER_COLOURS = {"ort-static": "#8a939e", "openvino": "#e6930b", "ort-dynamic": "#c3c9d1", "ort-percentile": "#5b6572"}
_OUR_COLOURS = ("#1f66c1", "#7db4f0", "#8b5cc7", "#38a169")


def write(results: Results, threads: int, folder: Path) -> str:
    """Write results.json, results.md and results.svg, and return the Markdown."""
    for contenders in results.values():
        _add_speeds(contenders)
    versions = {d.name: d.version for d in metadata.distributions() if d.name in ("onnxruntime", "openvino", "nncf")}
    setting = {"cpu": _cpu(), "threads": threads, "versions": versions}
    text = _markdown(results, setting)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(json.dumps(setting | {"results": results}, indent=1) + "\n")
    (folder / "results.md").write_text(text)
    _chart(results, folder / "results.svg")
    return text


def _cpu() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.machine()


def _is_ours(name: str) -> bool:
    return name.startswith("quantir")


def _add_speeds(contenders: dict[str, Any]) -> None:
    timed = {name: figures["latency"] for name, figures in contenders.items() if "latency" in figures}
    for name, latency in timed.items():
        rivals = [other for other in timed if not _is_ours(other) and ("float" in other) == ("float" in name)]
        if rivals:
            latency["speed"] = min(timed[rival]["median"] for rival in rivals) / latency["median"]


def _markdown(results: Results, setting: dict[str, Any]) -> str:
    rows = [
        [title * (index == 0), name]
        + [format(figures[s][key], style) if key in figures.get(s, ()) else "" for s, key, style in _COLUMNS.values()]
        for title, contenders in results.items()
        for index, (name, figures) in enumerate(contenders.items())
    ]
    headings = ["Model", "Contender", *_COLUMNS], ["---", "---", *["--:"] * len(_COLUMNS)]
    columns = [column for column in zip(*headings, *rows, strict=True) if any(column[2:])]
    versions = ", ".join(f"{name} {version}" for name, version in sorted(setting["versions"].items()))
    lines = [f"{setting['cpu']}, {setting['threads']} thread(s); {versions}."]
    lines += ["Speed is over the fastest int8 peer, or for a float model over ONNX Runtime's.", ""]
    return "\n".join(lines + [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]) + "\n"


def _chart(results: Results, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    names = list(dict.fromkeys(name for contenders in results.values() for name in contenders if "float" not in name))
    ours = list(filter(_is_ours, names))
    colours = _PEER_COLOURS | {name: _OUR_COLOURS[index % len(_OUR_COLOURS)] for index, name in enumerate(ours)}
    panels = {"SQNR dB": "Accuracy: SQNR in dB", "Speed": "Speed over the fastest peer"}
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "quantir", "font.size": 9}):
        figure = Figure(figsize=(9, 1 + 0.17 * len(results) * (len(names) + 1)), layout="constrained")
        for axes, (column, title) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
            stage, key, style = _COLUMNS[column]
            for group, contenders in enumerate(results.values()):
                shown = [name for name in names if key in contenders.get(name, {}).get(stage, ())]
                places = [group + (index - (len(shown) - 1) / 2) / (len(names) + 1) for index in range(len(shown))]
                values = [contenders[name][stage][key] for name in shown]
                bars = axes.barh(places, values, 0.9 / (len(names) + 1), color=[colours[name] for name in shown])
                axes.bar_label(bars, fmt=f"%{style}", padding=2, fontsize=8)
            axes.set(title=title, xmargin=0.1, ylim=(len(results) - 0.5, -0.5))
            axes.set_yticks(range(len(results)), list(results))
            axes.spines[["top", "right"]].set_visible(False)
        handles = [Patch(color=colours[name], label=name) for name in names]
        figure.legend(handles=handles, loc="outside lower center", ncols=max(len(names), 1), frameon=False)
        figure.savefig(path, metadata={"Date": None})
