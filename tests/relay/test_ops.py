"""Attribute values and sibling ops that the corpus lacks, against NumPy."""

import numpy as np
import pytest
from support.relay import assert_matches, evaluate, integers, normal, program, run

from quantir.api.loading import parse
from quantir.dialects import graph, nn

X = normal(2, 4, 6)
I = np.array([[0, 3, 1], [2, 2, 0]], np.int32)  # noqa: E741
INPUTS = {"x": X, "i": I, "m": X[0] > 0}


def put(array, where, values):
    array = array.copy()
    array[where] = values
    return array


def dilated(x):
    return put(np.full((2, 7, 16), 9, np.float32), np.s_[:, ::2, ::3], x)


CASES = {
    "reshape(%x, newshape=[-3, -4, 2, -1])": X.reshape(8, 2, 3),
    "reshape(%x, newshape=[-4, 1, 2, -2])": X.reshape(1, 2, 4, 6),
    "reshape(%x, newshape=[-1, 0])": X.reshape(12, 4),
    "contrib_reverse_reshape(%x, newshape=[-1, 0])": X.reshape(8, 6),
    "reshape_like(%x, %i, lhs_begin=2, rhs_begin=0)": X.reshape(2, 4, 2, 3),
    "transpose(%x, axes=None)": X.T,
    "squeeze(expand_dims(%x, axis=-1, num_newaxis=2), axis=[-1])": X[..., None],
    "reverse(%x, axis=-2)": X[:, ::-1],
    "tile(%i, reps=[2, 1, 3])": np.tile(I, (2, 1, 3)),
    "split(%x, indices_or_sections=[1, 5], axis=-1).1": X[..., 1:5],
    "meshgrid((reshape(%i, newshape=-1), [1, 2]), indexing='xy').0": np.meshgrid(I.ravel(), [1, 2])[0],
    'layout_transform(%x, src_layout="NCW", dst_layout="NCW2c")': X.reshape(2, 2, 2, 6).transpose(0, 1, 3, 2),
    'layout_transform(%x, src_layout="CW6c", dst_layout="WC")': X.transpose(1, 0, 2).reshape(4, 12),
    "strided_slice(%x, begin=[-1, 3], end=[-9, 0], strides=[-2, -1], axes=[2, 1])": X[:, 3:0:-1, ::-2],
    'strided_slice(%x, begin=[1, 1], end=[-1, 2], strides=[1], slice_mode="size")': X[1:, 1:3],
    "strided_slice(%x, begin=[1], end=[9223372036854775807i64], strides=[1], axes=[-1])": X[..., 1:],
    "strided_set(%x, full(7f, shape=[1, 2, 6]), [1, 0], [2, 4], [1, 2])": put(X, np.s_[1:, ::2], 7),
    "slice_like(%x, %i)": X[:2, :3],
    "take(%x, %i, batch_dims=1, axis=2)": np.stack([X[b][:, I[b]] for b in range(2)]),
    'take(%x, %i * 3, batch_dims=1, axis=1, mode="wrap")': np.stack([X[b][I[b] * 3 % 4] for b in range(2)]),
    "take(%x, %i * 20)": X.ravel()[np.minimum(I * 20, 47)],
    "gather(take(%x, 0, axis=2), %i, axis=-1)": np.take_along_axis(X[..., 0], I, 1),
    "gather_nd(%x, [[0, 1, 1], [3, 2, 0]])": X[[0, 1, 1], [3, 2, 0]],
    "gather_nd(%x, [[3, 1]], batch_dims=1)": X[[0, 1], [3, 1]],
    "adv_index((%x, [[0], [1]], %i))": X[[[0], [1]], I],
    'scatter_nd(%i, [[0, 0], [1, 1]], [5, 6], mode="add")': put(I, (0, 1), 14),
    "scatter_elements(%i, [[2], [0]], [[7], [8]], axis=1)": put(I, ([0, 1], [2, 0]), [7, 8]),
    "trilu(%x, 1, upper=False)": np.tril(X, 1),
    "sequence_mask(%x, [1, 3], mask_value=2f, axis=1)": put(put(X, np.s_[0, 1:], 2), np.s_[1, 3:], 2),
    "reverse_sequence(%i, [2, 3])": np.int32([[3, 0, 1], [0, 2, 2]]),
    'one_hot(%i, 2f, -1f, depth=4, axis=1, dtype="float32")': np.float32(np.eye(4)[I] * 3 - 1).transpose(0, 2, 1),
    'arange(1f, 3f, 0.5f, dtype="float32")': np.float32([1, 1.5, 2, 2.5]),
    "full_like(%i, 2f) + ones_like(%i) + zeros_like(%i)": np.full_like(I, 3),
    'shape_of(%x, dtype="int64") * cast_like(ndarray_size(%i), 1i64)': np.int64([12, 24, 36]),
    "nn.pad(%i, 9, pad_width=[[1, 0], [-1, 1]])": np.pad(I[:, 1:], [(1, 0), (0, 1)], constant_values=9),
    "nn.pad(%i, pad_width=[[0, 0], [1, 1]], pad_value=4f)": np.pad(I, [(0, 0), (1, 1)], constant_values=4),
    "nn.mirror_pad(%i, pad_width=[[1, 0], [0, 2]])": np.pad(I, [(1, 0), (0, 2)], "symmetric"),
    "nn.dilate(%x, strides=[1, 2, 3], dilation_value=9f)": dilated(X),
    "nn.space_to_batch_nd(%x, block_shape=[2], paddings=[[0, 2]])": np.concatenate(
        [np.pad(X, [(0, 0), (0, 2), (0, 0)])[:, phase::2] for phase in (0, 1)]
    ),
    "nn.batch_to_space_nd(%x, block_shape=[2], crops=[[1, 0]])": X.transpose(1, 0, 2).reshape(1, 8, 6)[:, 1:],
    "prod(%x, axis=[1], exclude=True, keepdims=True)": X.prod((0, 2), keepdims=True),
    "all(%m, axis=[0])": (X[0] > 0).all(0),
    "any(%m)": np.array(True),
    "argmin(%x, axis=[0, 2], keepdims=True)": np.int32(X.swapaxes(0, 1).reshape(4, -1).argmin(1)).reshape(1, 4, 1),
    "argmax(%x)": np.array(X.argmax(), np.int32),
    'cumsum(%i, axis=1, exclusive=True, dtype="int64")': np.int64(I.cumsum(1) - I),
    "cumsum(%x)": X.cumsum(),
    "sort(%x, axis=1, is_ascend=False)": -np.sort(-X, 1),
    "argsort(%i)": np.int32(I.argsort(stable=True)),
    "topk(%x, k=2).0": -np.sort(-X)[..., :2],
    'topk(%x, k=2, axis=1, is_ascend=True, ret_type="indices", dtype="int64")': X.argsort(1)[:, :2],
    "searchsorted([0, 2, 2], %i, right=True)": np.int32(np.searchsorted([0, 2, 2], I, "right")),
    'einsum((%x, %x), equation="bik,bjk->bij")': X @ X.mT,
    "nn.batch_matmul(%x, %x)": X @ X.mT,
    "nn.batch_matmul(%x, %x, transpose_a=True)": X.mT @ X,
    "nn.dense(%x, take(%x, 0, axis=0), units=4)": X @ X[0].T,
    "mod(0 - %i, 2)": np.fmod(-I, 2),
    "floor_mod(0 - %i, 2)": -I % 2,
    "trunc_divide(%x, 0.3f)": np.trunc(X / np.float32(0.3)),
    "bitwise_xor(bitwise_not(%i), 5)": ~I ^ 5,
    "logical_or(logical_not(%m), isnan(%x))": np.broadcast_to(X[0] <= 0, X.shape),
    "isfinite([1f, -inff, nanf])": np.array([True, False, False]),
    "isinf([1f, -inff, nanf])": np.array([False, True, False]),
    "atan(%x) + sinh(%x) + log2(abs(%x))": np.arctan(X) + np.sinh(X) + np.log2(np.abs(X)),
    "where(%i, %i, 9)": np.where(I, I, 9),
    "fixed_point_multiply_per_axis(%i * 10, [1073741824, 536870912], [2, 0], [0, 1], axes=[0], "
    "is_lshift_required=True)": np.int32(np.floor(I * [[20], [1.25]] + 0.5)),
    "qnn.simulated_dequantize(qnn.simulated_quantize(%x, 2, [0.1f], [3]), 2, [0.1f], [3])": np.float32(
        np.round(X / 0.1).clip(-3, 252) * 0.1
    ),
}


@pytest.mark.parametrize("body", CASES)
def test_op(body):
    assert_matches(evaluate(body, **INPUTS), CASES[body])


def test_yolo_reorg_follows_darknet():
    x = normal(1, 8, 4, 6)
    expected = np.empty(x.shape, np.float32)
    for k, j, i in np.ndindex(8, 4, 6):
        offset = k // 2
        expected[0, k, j, i] = x.ravel()[i * 2 + offset % 2 + 12 * (j * 2 + offset // 2 + 8 * (k % 2))]
    assert_matches(evaluate("vision.yolo_reorg(%x, stride=2)", x=x), expected.reshape(1, 32, 2, 3))


def real(q, scale, zero):
    return (q.astype(np.float64) - zero) * scale


QUANTIZED = {
    "qnn.add(%a, %b, 0.1f, 3, 0.07f, 120, 0.15f, 9)": lambda a, b: real(a, 0.1, 3) + real(b, 0.07, 120),
    "qnn.subtract(%a, %b, 0.1f, 3, 0.07f, 120, 0.15f, 9)": lambda a, b: real(a, 0.1, 3) - real(b, 0.07, 120),
    "qnn.mul(%a, %b, 0.1f, 3, 0.01f, 120, 0.15f, 9)": lambda a, b: real(a, 0.1, 3) * real(b, 0.01, 120),
    "qnn.leaky_relu(%a, 0.1f, 90, 0.15f, 9, alpha=0.1f)": lambda a, b: real(a, 0.1, 90) * np.where(a < 90, 0.1, 1),
    "qnn.hardswish(%a, 0.1f, 90, 0.15f, 9)": lambda a, b: (x := real(a, 0.1, 90)) * np.clip(x / 6 + 0.5, 0, 1),
    "qnn.abs(%a, 0.1f, 90, 0.15f, 9)": lambda a, b: np.abs(real(a, 0.1, 90)),
}


@pytest.mark.parametrize("body", QUANTIZED)
def test_qnn_op_is_within_its_two_roundings_of_the_real_result(body):
    a, b = integers(np.uint8, 8, 32), integers(np.uint8, 32)
    output = evaluate(body, a=a, b=b)
    assert output.dtype == np.uint8
    assert np.abs(output - np.clip(QUANTIZED[body](a, b) / 0.15 + 9, 0, 255)).max() <= 1.01


def test_shape_arithmetic_stays_symbolic():
    text = """
    def @main(%x: Tensor[(?, ?, 4), float32]) {
      %s = shape_of(%x, dtype="int64");
      %rows = take(%s, 0, axis=0) * take(%s, 1, axis=0);
      %flat = dyn.reshape(%x, stack((%rows, 2i64, -1i64)), newshape=[]);
      %cut = dyn.strided_slice(%flat, [1i64, 0i64], stack((%rows, 1i64)), [1i64, 1i64], begin=None, end=None);
      %padded = dyn.nn.pad(%cut, [[0, 1], [0, 0], [0, 0]], 0f, pad_width=[]);
      %padded + expand_dims(cast(arange(0i64, %rows, 1i64, dtype="int64"), dtype="float32"), axis=1, num_newaxis=2)
    }"""
    module = parse(text)
    for x in (normal(2, 3, 4), normal(1, 5, 4)):
        cut = np.pad(x.reshape(-1, 2, 2)[1:, :1], [(0, 1), (0, 0), (0, 0)])
        assert_matches(run(module, x)[0], cut + np.arange(len(cut), dtype=np.float32)[:, None, None])


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("vision.non_max_suppression(%x)", ""),
        ("nn.rellu(%x)", "did you mean 'nn.relu'"),
        ("nn.softmax(%x, axes=1)", "it has no attribute 'axes'; did you mean 'axis'?"),
        ('take(%x, %i, mode="nan")', "its mode is 'nan'"),
        ('cast(%x, dtype="bfloat16")', "its dtype is 'bfloat16'"),
        ("dyn.reshape(%x, take(%i, 0, axis=0))", "its newshape is computed at run time"),
    ],
)
def test_what_cannot_be_imported_is_opaque_and_blocks_what_follows(body, reason):
    first, second = [op for op in graph.main(program(f"abs({body})", **INPUTS)).walk() if isinstance(op, nn.OpaqueOp)]
    assert (first.op, first.blocked, second.op, second.blocked) == (body.partition("(")[0], False, "abs", True)
    assert reason in first.reason
