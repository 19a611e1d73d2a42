import json
import struct
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xdsl.context import Context

import quantir
from quantir.dialects import graph, quant
from quantir.dialects.nn.build import array_of
from quantir.dialects.tensors import tensor_type
from quantir.passes.ascend.lossless import lossless_weight_scales
from quantir.passes.quant_fold_trans_quant_param import QuantFoldTransQuantParam

WORDS = json.loads((Path(__file__).parents[1] / "data/ascend_words.json").read_text())


def oracle(scale, offset, round_mode):
    """The word, put together as a string of bits."""
    bits = f"{struct.unpack('>I', struct.pack('>f', scale))[0]:032b}"
    sign, kept = bits[0], bits[1:19]
    if round_mode == "nearest":
        kept = "0" * 18 if bits[1:9] == "0" * 8 else f"{round(Fraction(int(bits[1:], 2), 2**13)):018b}"
    whole = min(max(round(float(offset)), -256), 255)
    return int("1" + f"{whole % 512:09b}" + "0" * 5 + sign + kept + "0" * 13, 2)


def packing(round_mode, constants=None):
    builder = graph.ModelBuilder()
    operands = constants or [builder.input(name, tensor_type([8], "float32")) for name in ("scale", "offset")]
    return builder.finish([quant.TransQuantParamOp(*operands, round_mode=round_mode)])


@pytest.mark.parametrize("group", WORDS)
def test_known_words(group):
    for case in WORDS[group]:
        scale, offset = quantir.unpack_quant_param(np.uint64(case["word"]))
        assert (scale, offset) == (case["scale"], case["offset"] or 0)
        if group != "unmasked_from_other_producers":
            assert quantir.pack_quant_param(case["scale"], case["offset"]).tolist() == [case["word"]]


# Sign, exponent (0 for subnormals), the ten bits that stay, and the thirteen that go (0x1000 for a tie).
SCALE_BITS = st.tuples(
    st.integers(0, 1),
    st.just(0) | st.integers(0, 253),
    st.just(1023) | st.integers(0, 1023),
    st.sampled_from([0, 0xFFF, 0x1000, 0x1001]) | st.integers(0, 0x1FFF),
).map(lambda parts: parts[0] << 31 | parts[1] << 23 | parts[2] << 13 | parts[3])
OFFSETS = st.integers(-700, 700).map(lambda halves: halves / 2) | st.floats(
    width=32, allow_nan=False, allow_infinity=False
)


@given(
    st.lists(SCALE_BITS, min_size=8, max_size=8),
    st.lists(OFFSETS, min_size=8, max_size=8),
    st.sampled_from(["truncate", "nearest"]),
)
def test_folding_both_backends_and_the_oracle_agree(bits, offsets, round_mode):
    scale, offset = np.array(bits, np.uint32).view(np.float32), np.array(offsets, np.float32)
    expected = [oracle(*pair, round_mode) for pair in zip(scale, offset, strict=True)]
    folded = packing(round_mode, [scale, offset])
    QuantFoldTransQuantParam().apply(Context(), folded)
    assert array_of(graph.outputs(graph.main(folded))[0]).tolist() == expected
    assert quantir.pack_quant_param(scale, offset, round_mode).tolist() == expected
    for backend in ("reference", "native"):
        assert quantir.compile(packing(round_mode), backend)({"scale": scale, "offset": offset})[0].tolist() == expected


def test_long_arrays_and_signed_words_round_trip():
    random = np.random.default_rng(0)
    scale, offset = random.normal(size=(2, 100_000)).astype(np.float32) * 200
    words = quantir.pack_quant_param(scale[None], offset, round_mode=1)
    assert words.shape == (1, 100_000) and words[0, -1] == oracle(scale[-1], offset[-1], "nearest")
    np.testing.assert_array_equal(quantir.pack_quant_param(*quantir.unpack_quant_param(words.view(np.int64))), words)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, np.nan],), r"scale\[1\] is nan"),
        (([1, 2], [0, -np.inf]), r"offset\[1\] is -inf"),
        (([[1, 3.402e38]], None, "nearest"), r"scale\[0, 1\] .* would round to infinity"),
        (([],), "must not be empty.*161002"),
        (([[1]], [1, 2]), "does not fit.*161002"),
        ((["1"],), "real numbers"),
        (([1], None, "up"), "round_mode"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(quantir.QuantirError, match=message):
        quantir.pack_quant_param(*arguments)


def test_nan_at_run_time_names_its_index(backend):
    scale = np.where(np.arange(8) == 5, np.nan, 1)
    with pytest.raises(quantir.QuantirError, match=r"scale\[5\] is nan"):
        quantir.compile(packing("truncate"), backend)({"scale": scale, "offset": np.zeros(8)})


@given(st.floats(2**-12, 8, width=32), st.floats(2**-12, 8, width=32))
def test_lossless_weight_scales(input_scale, output_scale):
    scales = np.exp(np.random.default_rng(0).normal(-6, 2, 64)).astype(np.float32)
    chosen = lossless_weight_scales(scales, input_scale, output_scale)
    ratio = np.float32(input_scale) * chosen / np.float32(output_scale)
    np.testing.assert_array_equal(quantir.unpack_quant_param(quantir.pack_quant_param(ratio))[0], ratio)
    assert (chosen >= scales).all() and np.median(chosen / scales) < 1.01
