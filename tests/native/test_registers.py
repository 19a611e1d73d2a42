"""LLVM must keep the sums of a hot loop in registers. Reading its output checks that for CPUs that are not at hand."""

import re

import numpy as np
import pytest
from support.native import bell_weights, model, random

from quantir.backends.native import building
from quantir.backends.native.code.tir import tvm
from quantir.backends.native.isa import ISAS
from quantir.dialects import quant
from quantir.passes.execution.native import native_plan


def attention():
    inputs = [random(0, (1, 197, 128), "int8")] * 3
    return model(lambda *x: quant.QAttentionOp(*x, np.ones(2, np.float32), heads=2), *inputs)


def linear():
    weights = bell_weights(0, (256, 768))
    return model(lambda x: quant.QMatmulOp(x, weights, np.int32(0), transpose_rhs=True), random(0, (197, 768), "uint8"))


@pytest.mark.parametrize(
    ("graph", "isa", "instruction", "least"),
    [
        (attention, "avx512-vnni", "vpdpbusd", 12),
        (linear, "avx512-vnni", "vpdpbusd", 12),
        (linear, "avx-vnni", "vpdpbusd", 8),
        (linear, "avx2", "vpmaddubsw", 32),
    ],
)
def test_no_vector_is_spilled_among_the_products(graph, isa, instruction, least):
    (step,) = native_plan(graph(), 2, ISAS[isa]).steps
    function, _ = step.call.routine(ISAS[isa]).write("kernel")
    assembly = building._llvm(tvm.IRModule({"main": function}), ISAS[isa].target).inspect_source("asm")
    hot = [block for block in re.split(r"\n\.LBB|\n\tj", assembly) if block.count(instruction) >= least]
    assert hot
    assert not [line for block in hot for line in block.splitlines() if "%rsp" in line and "mm" in line]
