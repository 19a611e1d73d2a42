"""`QConfig`: every option of the quantizer, the presets, and what each target can express."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self, get_type_hints

from ...dialects.errors import Place, QuantirError, suggest
from .options import checked

IntegerName = Literal["auto", "int8", "uint8", "int16", "uint16"]

_CHEAP = {"calibrate_mode": "minmax", "round_weights": False, "warn_sqnr": float("-inf")}
_ONE_SCALE = {"token_scales": False, "widen_inputs": False, "quantize_embeddings": False}
_STATIC = _ONE_SCALE | {"quantize_attention": False}
_INTEGER = {"integer_only": True, "token_scales": False, "quantize_softmax": True, "arithmetic": "fixed_point"}

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": _CHEAP,
    "integer-only": {"integer_only": True},
    "relay": _STATIC
    | {"calibrate_mode": "kl_divergence", "weight_scale": "max", "symmetric": True, "arithmetic": "shifts"}
    | {"equalize": False, "round_weights": False, "correct_bias": False, "quantize_softmax": True},
}
TARGETS: dict[str, dict[str, Any]] = {
    "cpu": {},
    "ascend": _ONE_SCALE | {"dtype_input": "int8", "arithmetic": "float32", "integer_only": False},
    "onnx": _STATIC | {"quantize_softmax": False, "arithmetic": "float32", "integer_only": False},
    "relay": _STATIC | {"integer_only": False},
    "tosa": _INTEGER | {"dtype_input": "int8", "widen_inputs": False},
}
"""The options that each target fixes."""

LAYER_OPTIONS = (
    *("precision", "calibrate_mode", "percentile", "global_scale", "weight_scale", "nbit_input", "nbit_weight"),
    *("equalize", "widen_inputs", "token_scales", "round_weights", "correct_bias"),
)
_LIMITS = {
    "nbit_input": (2, 16),
    "nbit_weight": (2, 16),
    "nbit_activation": (8, 64),
    "percentile": (0.5, 1),
    "global_scale": (1e-30, 1e30),
}


@dataclass(frozen=True, init=False)
class QConfig:
    """A preset's name, and the options that differ from it: `QConfig("relay", nbit_weight=4)`."""

    preset: str = "default"
    target: Literal["cpu", "ascend", "onnx", "relay", "tosa"] = "cpu"
    precision: Literal["int8", "int16", "float"] = "int8"
    layers: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, hash=False)
    target_sqnr: float | None = None
    warn_sqnr: float = 15.0

    calibrate_mode: Literal["auto", "minmax", "percentile", "mse", "kl_divergence", "global_scale"] = "auto"
    percentile: float = 0.99999
    global_scale: float = 8.0
    weight_scale: Literal["channel", "max", "power2"] = "channel"
    symmetric: bool = False

    equalize: bool = True
    widen_inputs: bool = True
    token_scales: bool = True
    round_weights: bool = True
    correct_bias: bool = True
    lossless_packing: bool = True

    integer_only: bool = False
    quantize_softmax: bool = False
    quantize_attention: bool = True
    quantize_embeddings: bool = True
    arithmetic: Literal["float32", "fixed_point", "shifts"] = "float32"

    nbit_input: int = 8
    nbit_weight: int = 8
    nbit_activation: int = 32
    dtype_input: IntegerName = "auto"
    dtype_weight: Literal["auto", "int8", "int16"] = "auto"
    dtype_activation: Literal["int16", "int32", "int64"] = "int32"
    skip_conv_layers: tuple[int, ...] = ()
    skip_dense_layer: bool = False
    do_simulation: bool = False
    round_for_shift: bool = True
    rounding: Literal["UPWARD", "TONEAREST"] = "UPWARD"
    debug_enabled_ops: tuple[str, ...] | None = None
    calibrate_chunk_by: int = -1
    partition_conversions: Literal["disabled", "enabled", "fully_integral"] = "disabled"

    given: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The options as the user gave them."""

    def __init__(self, preset: str = "default", **options: Any) -> None:
        if not isinstance(preset, str) or preset not in PRESETS:
            hint = suggest(str(preset), PRESETS) or f"; choose from {', '.join(PRESETS)}"
            raise QuantirError(f"there is no preset '{preset}'{hint}")
        options = _checked_options(options, tuple(_TYPES))
        target = options.get("target", "cpu")
        implied = _INTEGER if options.get("integer_only", preset == "integer-only") else {}
        for name, needed in TARGETS[target].items():
            if (implied | options).get(name, needed) != needed:
                raise QuantirError(f"target '{target}' needs {name} = {needed!r}; choose other options or target 'cpu'")
        if target == "relay" and preset != "relay":
            implied = {"arithmetic": "fixed_point"}
        values = {"preset": preset, "layers": {}, "given": options}
        vars(self).update(values | PRESETS[preset] | implied | options | TARGETS[target])
        self._check_combinations()

    def _check_combinations(self) -> None:
        for role, bits, dtype in (
            ("input", self.nbit_input, self.dtype_input),
            ("weight", self.nbit_weight, self.dtype_weight),
        ):
            if bits > 8 and dtype.endswith("int8"):
                raise QuantirError(f"nbit_{role} = {bits} does not fit dtype_{role} = '{dtype}'")
        if self.symmetric and self.dtype_input.startswith("u"):
            raise QuantirError(f"symmetric activations need a signed dtype_input, not '{self.dtype_input}'")
        if self.target_sqnr is not None and self.integer_only:
            raise QuantirError("target_sqnr keeps layers in float, which integer_only forbids; use precision = 'int16'")

    def replace(self, **options: Any) -> Self:
        return type(self)(**({"preset": self.preset, **self.given} | options))

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """The options of a TOML file. Those given here win, unless they are None."""
        try:
            saved = tomllib.loads(Path(path).read_text("utf-8-sig"))
            return cls(**(saved | {name: value for name, value in options.items() if value is not None}))
        except OSError as error:
            raise QuantirError(f"cannot read the file: {error.strerror}", Place(str(path))) from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise QuantirError(f"this is not valid TOML: {error}", Place(str(path))) from None
        except QuantirError as error:
            raise QuantirError(error.message, Place(str(path))) from None


_HINTS = get_type_hints(QConfig)
_TYPES = {option.name: _HINTS[option.name] for option in fields(QConfig) if option.name not in ("preset", "given")}


def _checked_options(options: Mapping[str, Any], known: tuple[str, ...]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for name, value in options.items():
        if name not in known:
            raise QuantirError(f"there is no option '{name}'{suggest(name, known)}")
        result[name] = _checked_layers(value) if name == "layers" else checked(name, value, _TYPES[name])
        if name in _LIMITS and not _LIMITS[name][0] <= result[name] <= _LIMITS[name][1]:
            raise QuantirError(f"option '{name}' must lie in {list(_LIMITS[name])}, but is {value}")
    return result


def _checked_layers(layers: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(layers, Mapping) or not all(isinstance(options, Mapping) for options in layers.values()):
        raise QuantirError("option 'layers' must map names to options, as in {'conv1': {'precision': 'float'}}")
    result: dict[str, dict[str, Any]] = {}
    for pattern, options in layers.items():
        try:
            if any(isinstance(value, Mapping) for value in options.values()):
                raise QuantirError('a name with dots needs quotes, as in [layers."block.0.conv"]')
            result[str(pattern)] = _checked_options(options, LAYER_OPTIONS)
        except QuantirError as error:
            raise QuantirError(f"layer '{pattern}': {error.message}") from None
    return result
