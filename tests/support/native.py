"""Runs a small graph natively on each instruction set that this CPU can run or imitate, against the reference."""

import dataclasses

import numpy as np

from quantir.backends.native import isa
from quantir.backends.native.program import Program
from quantir.dialects import graph
from quantir.dialects.tensors import tensor_type
from quantir.passes.execution import Runner
from quantir.passes.execution.native import native_plan


def imitation(name):
    """That instruction set's vectors, tiles and operand types, with its dot products spelled in plain arithmetic."""
    real, host = isa.ISAS[name], isa.host_isa()
    bytes, words = (dataclasses.replace(dot, apply=isa.plain_products) for dot in (real.bytes, real.words))
    return dataclasses.replace(
        real,
        name=f"like-{name}",
        bytes=bytes,
        words=words,
        cpu=host.cpu,
        features=host.features,
        architecture=host.architecture,
    )


ISAS = {
    **isa.supported(),
    **{f"like-{name}": imitation(name) for name in ("avx512-vnni", "arm-dot") if name not in isa.supported()},
}


def model(function, *inputs):
    builder = graph.ModelBuilder()
    outputs = function(*(builder.input(f"x{i}", tensor_type(x.shape, x.dtype)) for i, x in enumerate(inputs)))
    return builder.finish(outputs if isinstance(outputs, list) else [outputs])


def check(function, *inputs, isa=None, tolerance=0.0, threads=2, numpy_ops=()):
    """`tolerance` is relative to each output's largest magnitude. Returns the names of the kernels that ran."""
    module = model(function, *inputs)
    expected = Runner(module, "reference")({f"x{i}": x for i, x in enumerate(inputs)})
    plan = native_plan(module, threads, isa and ISAS[isa])
    assert [step.ops[0].name for step in plan.steps if not step.call] == list(numpy_ops)
    for actual, wanted in zip(Program(plan)(inputs), expected, strict=True):
        if tolerance:
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=tolerance * largest, strict=True)
        else:
            np.testing.assert_array_equal(actual, wanted, strict=True)
    return [type(step.call.kernel).__name__ for step in plan.steps if step.call]


def random(seed, shape, dtype):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return rng.normal(size=shape).astype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))


def bell_weights(seed, shape):
    """As trained weights are: mostly small, with a few at the ends of the range."""
    return np.clip(np.random.default_rng(seed).standard_t(5, shape) * 20, -128, 127).astype(np.int8)
