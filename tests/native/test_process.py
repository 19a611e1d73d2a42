"""The backend as a guest in the user's process."""

import os
import re
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.native import bell_weights, model, random

import quantir
from quantir.backends.native import building, code_cache, isa
from quantir.dialects import nn, quant
from quantir.dialects.dims import symbol
from quantir.dialects.graph import ModelBuilder
from quantir.dialects.tensors import tensor_type
from quantir.passes.execution.native import native_plan

X = random(0, (1, 16, 12, 12), "uint8")


def layers(x):
    for seed in range(3):
        total = quant.QConvOp(x, bell_weights(seed, (16, 16, 3, 3)), np.int32(0), padding=[1, 1, 1, 1])
        x = nn.CastOp(nn.ShiftRightOp(total, np.int32(9)), dtype="uint8")
    return x


def test_calls_from_several_threads():
    module = model(layers, X)
    run, reference = quantir.compile(module, threads=2), quantir.compile(module, "reference")
    inputs = [random(seed, X.shape, X.dtype) for seed in range(8)]
    expected = [reference(x)[0] for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        for index, (output,) in enumerate(pool.map(run, inputs * 25)):
            np.testing.assert_array_equal(output, expected[index % 8])


def test_inputs_may_be_unaligned_or_strided_and_outputs_are_the_callers():
    run = quantir.compile(model(layers, X))
    first = run(X)[0]
    kept = first.copy()
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.uint8, offset=1).reshape(X.shape)
    for same in (unaligned, np.asfortranarray(X)):
        np.testing.assert_array_equal(run(same)[0], kept)
    run(255 - X)
    np.testing.assert_array_equal(first, kept)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_affinity_memory_idleness_and_fork():
    script = """
        import os, signal, sys, time
        sys.modules["torch"] = None
        import numpy as np, quantir
        from native.test_process import X, layers, model

        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        cpus = os.sched_getaffinity(0)
        run = quantir.compile(model(layers, X), threads=2)
        expected = run(X)[0]
        assert os.sched_getaffinity(0) == cpus

        alone = quantir.compile(model(layers, X), threads=1)  # two would crawl beside other tests
        before = resident()
        for index in range(10_000):
            (alone if index % 100 else run)(X)
        assert resident() - before < 2**20

        for _ in range(100):  # on a busy machine, the workers take longer to give up spinning
            used = time.process_time()
            time.sleep(0.2)
            if is_idle := time.process_time() - used < 0.005:
                break
        assert is_idle

        if not (child := os.fork()):
            signal.alarm(30)
            sys.exit(0 if (run(X)[0] == expected).all() else 1)
        assert os.waitpid(child, 0)[1] == 0
        assert (run(X)[0] == expected).all() and os.sched_getaffinity(0) == cpus
    """
    environment = os.environ | {"PYTHONPATH": os.path.dirname(os.path.dirname(__file__))}
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], env=environment, check=True, timeout=300)


def test_shapes_share_their_weights():
    builder = ModelBuilder()
    rows = builder.input("x", tensor_type([symbol("n"), 8], "f"))
    run = quantir.compile(builder.finish([nn.MatmulOp(rows, random(0, (8, 64), "f"))]))
    first, second = (run.program((n, 8)).plan.steps[0].call.arguments["weights"].buffer.data for n in (240, 480))
    assert first is second


def test_the_cache_is_used_holds_no_weights_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("QUANTIR_CACHE", str(tmp_path))
    compiled, object_code = [], building.object_code
    monkeypatch.setattr(building, "object_code", lambda module: compiled.append(module) or object_code(module))

    def check(seed):
        compiled.clear()
        weights = random(seed, (64, 8), "f")
        run = quantir.compile(model(lambda x: nn.MatmulOp(x, weights), np.eye(64, dtype="f")))
        np.testing.assert_array_equal(run(np.eye(64))[0], weights)
        return len(compiled)

    assert check(0) > 0
    assert check(1) == 0
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    assert check(2) > 0
    monkeypatch.setattr(code_cache, "MOST_BYTES", 0)
    code_cache.trim()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "instruction"),
    [("avx512-vnni", r"vpdpbusd\s+.*zmm"), ("avx-vnni", r"vpdpbusd\s+.*ymm"), ("arm-dot", "sdot")],
)
def test_other_instruction_sets_compile_to_their_dot_product(name, instruction, tmp_path, monkeypatch):
    monkeypatch.setenv("QUANTIR_CACHE", str(tmp_path))
    assembly, object_code = [], building.object_code
    monkeypatch.setattr(building, "object_code", lambda m: assembly.append(m.inspect_source("asm")) or object_code(m))

    def function(x, tokens):
        depthwise = quant.QConvOp(x, bell_weights(0, (16, 1, 3, 3)), np.int32(1), groups=16)
        scale = np.ones(2, np.float32)
        return [layers(x), depthwise, quant.QAttentionOp(tokens, tokens, tokens, scale, heads=2)]

    native_plan(model(function, X, random(1, (1, 9, 32), "int8")), 2, isa.ISAS[name])
    assert sum(bool(re.search(instruction, text)) for text in assembly) >= 3


def test_an_instruction_set_that_the_cpu_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("QUANTIR_ISA", next(name for name in isa.ISAS if name not in isa.supported()))
    with pytest.raises(quantir.QuantirError, match="this CPU runs only"):
        quantir.compile(model(layers, X))
