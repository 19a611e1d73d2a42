"""Damaged files must load, or give a QuantirError. FUZZ_ROUNDS makes the run longer."""

import contextlib
import inspect
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import quantir
from quantir.api.loading import parse
from quantir.dialects import graph
from quantir.frontends.relay import OPS

DATA = Path(__file__).parents[1] / "data"
HEAD = DATA / "softmax_head"
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))
WORDS = ["0", "1", "-1", "2", "7", "-4", "99999999999", "1e400", "0.5f", "nanf", "None", "?", '""', '"NHWC"']
WORDS += ["[]", "()", "[0]", "[[1]]", "{}", "%0", "%data", "null"]


def damaged(data, rng):
    """One to three changes: to bytes, or to whole tokens, which gets further into a reader."""
    for _ in range(rng.randint(1, 3)):
        tokens = list(re.finditer(rb'"\w*"|[%@]?[\w.-]+|\[[\d, ]*\]', data))
        at = rng.randrange(len(data) + 1)
        start, end = rng.choice(tokens).span() if tokens else (at, at)
        same_kind = [token[0] for token in tokens if token[0][:1] == data[start : start + 1]] or [b""]
        start, end, new = rng.choice(
            [
                (at, at + 1, rng.randbytes(1)),
                (at, at + rng.choice([1, 9, len(data)]), b""),
                (at % 120, at % 120 + 1, rng.choice([b"\0", b"\1", b"\xff"])),
                (start, end, rng.choice(WORDS).encode()),
                (start, end, rng.choice(WORDS).encode()),
                (start, end, rng.choice(same_kind)),
                (start, end, rng.choice(same_kind)),
            ]
        )
        data = data[:start] + new + data[end:]
    return data


def fuzz(seeds, path, load):
    rng, refusals = random.Random(0), 0
    for _ in range(ROUNDS):
        path.write_bytes(damaged(rng.choice(seeds), rng))
        try:
            graph.verify(load())
        except quantir.QuantirError:
            refusals += 1
    assert refusals


@pytest.mark.parametrize("pattern", ["edges/*.relay", "softmax_head/*.txt", "softmax_head/*.relay", "*_head/*.json"])
def test_relay(tmp_path, pattern):
    path = tmp_path / f"model{Path(pattern).suffix}"
    fuzz([seed.read_bytes() for seed in sorted(DATA.glob(pattern))], path, lambda: quantir.load(path))


@pytest.mark.parametrize("name", ["0_unbound.params", "0_unbound.params.npz", "compressed.npz", "w.safetensors"])
def test_weights(tmp_path, name):
    arrays = dict(np.load(HEAD / "0_unbound.params.npz"))
    np.savez_compressed(tmp_path / "compressed.npz", **arrays)
    save_file(arrays, tmp_path / "w.safetensors")
    seed, path = (HEAD / name if (HEAD / name).exists() else tmp_path / name).read_bytes(), tmp_path / "weights"
    fuzz([seed], path, lambda: quantir.load(HEAD / "0_unbound.relay", path))


@pytest.mark.parametrize("part", ["*.mlir", "*.weights"])
def test_saved_model(tmp_path, part):
    module = quantir.load(HEAD / "8_qnn_softmax.relay" if "mlir" in part else DATA / "hard/odd_names.relay")
    quantir.save(module, tmp_path / "m.mlir")
    (path,) = tmp_path.glob(part)
    fuzz([path.read_bytes()], path, lambda: quantir.load(tmp_path / "m.mlir"))


def test_any_op_with_any_operands_and_attributes():
    rng = random.Random(0)
    header = "def @main(%a: Tensor[(1, 4, 4, 4), float32], %b: Tensor[(4), int8], %c: Tensor[(?, 4), float32])"
    operands = ["%a", "%a", "%b", "%c", "(%a, %a)", "()", "1f", "0", "[2, 2]", "True"]
    values = [*WORDS[:-3], "[2, 2]", "[1]", "[-1, 0]", "[[0, 1], [1, 0]]", '"int8"', "True", "1", "2"]
    for name in rng.choices(sorted(OPS), k=ROUNDS * 8):
        parameters = inspect.signature(OPS[name]).parameters.values()
        fixed, arguments = getattr(OPS[name], "keywords", ()), []
        for parameter in parameters:
            if parameter.kind is not parameter.KEYWORD_ONLY:
                arguments.append(rng.choice(operands))
            elif parameter.name not in fixed and (parameter.default is parameter.empty or rng.random() < 0.2):
                arguments.append(f"{parameter.name}={rng.choice(values)}")
        with contextlib.suppress(quantir.QuantirError):
            print(text := f"{header} {{ {name}({', '.join(arguments)}) }}")
            graph.verify(parse(text))
