"""How integers stand for reals: the format that an op asks for, and the grid that calibration makes of it."""

from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from ...dialects import nn, quant
from ...dialects.base import Operand
from ...dialects.nn.build import array_of, cast
from ...dialects.tensors import Array, DType, info
from .config import QConfig
from .marks import Simulation

SMALLEST_SCALE = 2.0**-60
"""A product of two scales is then still a normal float32."""


class Format(NamedTuple):
    """The range of integers in which an op wants an operand. It is symmetric if low = -high."""

    low: int
    high: int
    kind: str = "input"
    loose: bool = False
    """Whether any other format will do, if the operand is stored in one already."""
    private: bool = False
    """Whether the scale is chosen for this op alone."""

    @classmethod
    def signed(cls, bits: int, **options: Any) -> Format:
        return cls(1 - 2 ** (bits - 1), 2 ** (bits - 1) - 1, **options)

    @classmethod
    def activation(cls, config: QConfig, bits: int | None = None, **options: Any) -> Format:
        bits = bits or (16 if config.precision == "int16" else config.nbit_input)
        if config.symmetric:
            return cls.signed(bits, **options)
        is_unsigned = config.dtype_input.startswith("u") or (config.dtype_input == "auto" and bits <= 8)
        low = 0 if is_unsigned else -(2 ** (bits - 1))
        return cls(low, low + 2**bits - 1, **options)

    @classmethod
    def wide(cls, **options: Any) -> Format:
        """16 bits, for tensors that no layer multiplies."""
        return cls(-(2**15), 2**15 - 1, "activation", **options)

    @property
    def steps(self) -> int:
        return self.high - self.low


def storage_type(low: int, high: int, preferred: str = "auto") -> DType:
    names = ("uint8", "int8", "int16", "uint16", "int32")
    names = names if preferred == "auto" else (preferred, *names)
    return next(np.dtype(name) for name in names if np.iinfo(name).min <= low and high <= np.iinfo(name).max)


class Grid(NamedTuple):
    """The reals (q - zero) * scale, for q from low to high."""

    scale: Array
    zero: Array
    low: int
    high: int
    dtype: DType
    ties: str = "even"

    @classmethod
    def of(cls, op: Simulation, config: QConfig) -> Grid:
        scale, zero = (np.asarray(array_of(operand)) for operand in op.mapping)
        dtype = storage_type(op.min, op.max, config.dtype_weight if op.kind == "weight" else config.dtype_input)
        return cls(scale, zero if zero.ndim else zero.astype(dtype), op.min, op.max, dtype, op.ties)

    @property
    def is_scalar(self) -> bool:
        return not (self.scale.ndim or self.zero.ndim)

    @property
    def saturation(self) -> dict[str, Any]:
        """The parameters of an op whose result is on this grid."""
        whole = np.iinfo(self.dtype)
        low, high = (None if bound in (whole.min, whole.max) else bound for bound in (self.low, self.high))
        if self.low == self.high:
            low, high = self.low, self.high
        return {"dtype": self.dtype, "min": low, "max": high}

    def rounded(self, reals: Any) -> Array:
        """Constants, quantized."""
        with np.errstate(over="ignore"):
            steps = np.asarray(np.asarray(reals, np.float32) / self.scale)
        steps = np.rint(steps, out=steps) if self.ties == "even" else np.trunc(steps + np.copysign(0.5, steps))
        if self.zero.any():
            steps = steps + self.zero.astype(np.float32)
        return np.asarray(steps.clip(self.low, self.high)).astype(self.dtype)


class Integer(NamedTuple):
    """An integer tensor, and what it stands for."""

    value: SSAValue
    scale: Array
    zero: Array

    @property
    def dtype(self) -> DType:
        return info(self.value).dtype

    @property
    def is_scalar(self) -> bool:
        return not (self.scale.ndim or self.zero.ndim)

    @property
    def is_stored(self) -> bool:
        """False for an accumulator."""
        return self.dtype.itemsize <= 2

    @property
    def bounds(self) -> tuple[int, int]:
        if isinstance(owner := self.value.owner, quant.SaturatingOp):
            return owner.bounds
        if (array := array_of(self.value)) is not None:
            return int(array.min(initial=0)), int(array.max(initial=0))
        return np.iinfo(self.dtype).min, np.iinfo(self.dtype).max

    @property
    def reach(self) -> int:
        """The greatest |q - zero| that any input can give."""
        low, high = self.bounds
        return max(high - int(self.zero.min()), int(self.zero.max()) - low, 1)

    def real(self, like: SSAValue) -> SSAValue:
        return cast(quant.DequantizeOp(*self), info(like).dtype)


def integer_of(value: SSAValue) -> Integer | None:
    """The integers behind a float tensor, if it is their dequantized form."""
    op = value.owner
    if isinstance(op, nn.CastOp) and op.dtype.kind == "f":
        op = op.input.owner
    if not isinstance(op, quant.DequantizeOp):
        return None
    scale, zero = array_of(op.scale), array_of(op.zero_point)
    return None if scale is None or zero is None else Integer(op.input, collapsed(scale), collapsed(zero))


def collapsed(array: Array) -> Array:
    """A scalar, if all elements are equal."""
    return np.asarray(array.flat[0]) if array.size and (array == array.flat[0]).all() else array


def rescaling(grid: Grid, config: QConfig) -> dict[str, Any]:
    """The parameters of an op that rescales onto `grid`."""
    if config.arithmetic == "float32":
        return grid.saturation | {"arithmetic": "float32", "ties": "even"}
    return grid.saturation | {"arithmetic": "fixed_point", "ties": "up" if config.rounding == "UPWARD" else "away"}


def rescaled(source: Integer, grid: Grid, config: QConfig) -> Operand:
    low, high = source.bounds
    same_steps = np.array_equal(source.scale, grid.scale) and np.array_equal(source.zero, grid.zero)
    if same_steps and source.dtype == grid.dtype and grid.low <= low and high <= grid.high:
        return source.value
    return quant.RequantizeOp(*source, grid.scale, grid.zero, **rescaling(grid, config))


def fit(low: Any, high: Any, format: Format) -> tuple[Array, Array]:
    """The scale and zero point that cover [low, high] and zero. An empty range is given a width of 1."""
    low, high = np.minimum(low, 0, dtype=np.float64), np.maximum(high, 0, dtype=np.float64)
    is_symmetric = format.low == -format.high
    width = 2 * np.maximum(-low, high) if is_symmetric else high - low
    scale = np.maximum(np.where(width > 0, width, 1) / format.steps, SMALLEST_SCALE)
    zero = 0 if is_symmetric else format.low + np.rint(-low / scale)
    return np.asarray(scale, np.float32), np.asarray(zero, np.int32)


def format_of(op: Simulation) -> Format:
    return Format(op.min, op.max, op.kind)


def along(vector: Array, axis: int, rank: int) -> Array:
    return vector.reshape(-1, *[1] * (rank - 1 - axis)) if vector.ndim else vector
