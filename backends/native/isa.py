"""Instruction sets. They share every loop nest, and differ only in their vectors and their dot products."""

import os
import platform
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from ...dialects.errors import QuantirError
from ...dialects.tensors import DType
from .code import Value, constant, fma, intrinsic
from .code.tir import tvm

INT8, UINT8, INT16, INT32, INT64, FLOAT32 = map(np.dtype, ("int8", "uint8", "int16", "int32", "int64", "float32"))
UINT16, UINT32 = np.dtype("uint16"), np.dtype("uint32")
FIRST_OF_PAIR, SECOND_OF_PAIR = 0x00FF, -0x100


@dataclass(frozen=True)
class Dot:
    """Adds to each lane of an accumulator the products of `depth` adjacent activations and weights."""

    activation: DType
    weight: DType
    accumulator: DType
    apply: Callable[[Value, Value, Value], Value] = field(repr=False, compare=False)
    cycles: float = 0.5
    """Between the starts of two independent ones."""
    latency: int = 4
    spare_registers: int = 0
    saturates: bool = False
    """Whether it is exact only with the care that `saturation` takes."""

    @property
    def depth(self) -> int:
        return self.accumulator.itemsize // self.activation.itemsize


def plain_products(total: Value, activations: Value, weights: Value) -> Value:
    if total.dtype.kind == "f":
        return fma(activations, weights, total)
    products = activations.cast(total.dtype) * weights.cast(total.dtype)
    depth = products.lanes // total.lanes
    return sum((products[start::depth] for start in range(depth)), total)


def _instruction(name: str) -> Callable[[Value, Value, Value], Value]:
    return lambda total, activations, weights: intrinsic(name, INT32, total.lanes, total, activations, weights)


def _avx2_words(total: Value, activations: Value, weights: Value) -> Value:
    return total + intrinsic("llvm.x86.avx2.pmadd.wd", INT32, 8, activations, weights)


def byte_pairs(activations: Value, weights: Value) -> Value:
    """AVX2's sum of each two adjacent byte products, saturated to 16 bits."""
    return intrinsic("llvm.x86.avx2.pmadd.ub.sw", INT16, 16, activations, weights)


def word_sums(words: Value) -> Value:
    """Of each two adjacent words, in 32 bits."""
    return intrinsic("llvm.x86.avx2.pmadd.wd", INT32, 8, words, constant(1, INT16, 16))


def _avx2_bytes(total: Value, activations: Value, weights: Value) -> Value:
    return total + word_sums(byte_pairs(activations, weights))


def masked(weights: Value, mask: Value | int) -> Value:
    return (weights.view(INT16) & mask).view(weights.dtype)


def single_products(total: Value, activations: Value, weights: Value) -> Value:
    """AVX2's dot product of bytes at half its speed, which is exact since no single product saturates."""
    for mask in (FIRST_OF_PAIR, SECOND_OF_PAIR):
        total = _avx2_bytes(total, activations, masked(weights, mask))
    return total


def plain_dot(dtype: DType) -> Dot:
    return Dot(dtype, dtype, dtype, plain_products, spare_registers=int(dtype.kind != "f"))


PLAIN_WORDS = Dot(INT16, INT16, INT32, plain_products, cycles=1, latency=2, spare_registers=2)


@dataclass(frozen=True)
class Isa:
    name: str
    vector_bytes: int
    registers: int
    bytes: Dot | None
    words: Dot
    cpu: str = "generic"
    features: tuple[str, ...] = ()
    """LLVM's names for what the CPU must have."""
    architecture: str = platform.machine().replace("arm64", "aarch64").replace("AMD64", "x86_64")

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize

    @property
    def narrows_by_packing(self) -> bool:
        return self.architecture == "x86_64" and self.vector_bytes <= 32

    @property
    def target(self) -> Any:
        options = {"kind": "llvm", "mcpu": self.cpu, "opt-level": 2}
        if self.features:
            # The few CPUs with AVX2 that lack `prefetchw` take it for a no-op.
            harmless = ["prfchw"] if "avx2" in self.features else []
            options["mattr"] = [f"+{feature}" for feature in (*self.features, *harmless)]
        if self.architecture != GENERIC.architecture:
            options["mtriple"] = f"{self.architecture}-linux-gnu"
        return tvm.target.Target(options)


def _vnni(name: str, bits: int, registers: int, cpu: str, features: tuple[str, ...]) -> Isa:
    bytes = Dot(UINT8, INT8, INT32, _instruction(f"llvm.x86.avx512.vpdpbusd.{bits}"))
    words = Dot(INT16, INT16, INT32, _instruction(f"llvm.x86.avx512.vpdpwssd.{bits}"))
    return Isa(name, bits // 8, registers, bytes, words, cpu, features, "x86_64")


_AVX2 = ("avx2", "fma", "f16c", "bmi2")
GENERIC = Isa("generic", 16, 16, None, PLAIN_WORDS)
ISAS = {
    isa.name: isa
    for isa in (
        _vnni("avx512-vnni", 512, 32, "x86-64-v4", (*_AVX2, "avx512bw", "avx512dq", "avx512vl", "avx512vnni")),
        _vnni("avx-vnni", 256, 16, "x86-64-v3", (*_AVX2, "avxvnni")),
        Isa(
            "avx2",
            32,
            16,
            Dot(UINT8, INT8, INT32, _avx2_bytes, cycles=1, latency=2, spare_registers=3, saturates=True),
            Dot(INT16, INT16, INT32, _avx2_words, cycles=0.68, latency=2, spare_registers=2),
            "x86-64-v3",
            _AVX2,
            "x86_64",
        ),
        Isa(
            "arm-dot",
            16,
            32,
            Dot(INT8, INT8, INT32, _instruction("llvm.aarch64.neon.sdot")),
            PLAIN_WORDS,
            features=("neon", "dotprod"),
            architecture="aarch64",
        ),
        GENERIC,
    )
}
"""Best first."""


@cache
def supported() -> dict[str, Isa]:
    """Those that this CPU runs. Its name would not tell: a virtual machine may hide features."""
    features = tvm.get_global_func("tvm.codegen.llvm.GetHostCPUFeatures")()
    present = {str(name) for name, has in features.items() if has.value}
    return {name: isa for name, isa in ISAS.items() if present.issuperset(isa.features)}


def host_isa() -> Isa:
    """The best that this CPU runs, unless QUANTIR_ISA names another."""
    name = os.environ.get("QUANTIR_ISA") or next(iter(supported()))
    if name not in supported():
        raise QuantirError(f"QUANTIR_ISA is '{name}', but this CPU runs only {', '.join(supported())}")
    return supported()[name]
