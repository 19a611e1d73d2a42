"""The graphs that `paddle_oracle` builds. Paddle's layers make only PIR, so protobuf ops are spelled out."""

from unittest import mock

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, static


def pir_many_ops(x):
    """x is [batch, 4, 7, 9]."""
    rows, nhwc, steps = x.flatten(2), x.transpose([0, 2, 3, 1]), x[:, 0]
    picks, batch = paddle.argmax(x, 1), paddle.shape(x)[0]
    lstm, (hidden, cell) = nn.LSTM(9, 5, num_layers=2, direction="bidirect")(steps)
    activations = "relu relu6 sigmoid tanh silu swish hardswish hardsigmoid mish softplus elu selu celu softsign"
    return {
        **{name: getattr(F, name)(x * 3) for name in [*activations.split(), "log_sigmoid", "hardtanh", "gelu"]},
        **{
            name: getattr(paddle, name)(x.abs() + 1)
            for name in ["exp", "log", "sqrt", "rsqrt", "floor", "ceil", "sin", "cos", "erf"]
        },
        **{name: getattr(paddle, name)(x, 1, keepdim=True) for name in ("sum", "mean", "max", "min", "prod")},
        **{name: getattr(paddle, name)(x, x[:, :1]) for name in ("maximum", "subtract", "divide", "less_equal")},
        "leaky_relu": F.leaky_relu(x, 0.3),
        "prelu": nn.PReLU(4)(x),
        "clip": paddle.clip(x, -0.5, 0.25) ** 2 + paddle.clip(x, min=0) + x.square() + x.reciprocal(),
        "scale": paddle.scale(x, 2.0, 1.0, bias_after_scale=False),
        "dropout": F.dropout(x, 0.25, training=False, mode="downscale_in_infer"),
        "where": paddle.where(paddle.logical_and(x > 0, paddle.logical_not(x > 1)), x, paddle.full_like(x, 7)),
        "any": paddle.any(x > 1, [1, 2]),
        "mean of all": x.mean(),
        "conv": nn.Conv2D(4, 6, 3, 2, [1, 0, 2, 1], groups=2)(x),
        "conv same": nn.Conv2D(4, 6, 2, 2, "same")(x),
        "conv dilated": nn.Conv2D(4, 4, 3, 1, 2, 2, groups=4)(x),
        "conv nhwc": nn.Conv2D(4, 6, 3, data_format="NHWC")(nhwc),
        "conv1d": nn.Conv1D(7, 3, 3)(steps),
        "conv transpose": nn.Conv2DTranspose(4, 6, 3, 2, 1, 1, groups=2)(x),
        "conv transpose to size": nn.Conv2DTranspose(4, 6, 3, 2)(x, output_size=[16, 19]),
        "max pool": F.max_pool2d(x, 2, 2, ceil_mode=True),
        "avg pool": F.avg_pool2d(x, 3, 2, 1),
        "avg pool with padding": F.avg_pool2d(x, 4, 2, 1, ceil_mode=True, exclusive=False),
        "adaptive avg": F.adaptive_avg_pool2d(x, [3, 2]),
        "adaptive max": F.adaptive_max_pool2d(x, [3, 2]),
        "nearest": F.interpolate(x, scale_factor=1.5),
        "nearest to size": F.interpolate(x, size=paddle.shape(x)[2:] * 2),
        "bilinear": F.interpolate(x, size=[10, 5], mode="bilinear"),
        "bilinear by scale": F.interpolate(x, scale_factor=[1.5, 0.5], mode="bilinear", align_mode=1),
        "bilinear corners": F.interpolate(x, size=[10, 5], mode="bilinear", align_corners=True),
        "bicubic": F.interpolate(x, scale_factor=2, mode="bicubic"),
        "batch norm": F.batch_norm(x, x[0, :, 0, 0], x[0, :, 0, 1].abs(), x[0, :, 0, 2], x[0, :, 0, 3]),
        "layer norm": nn.LayerNorm([7, 9])(x),
        "group norm": nn.GroupNorm(2, 4)(x),
        "instance norm": nn.InstanceNorm2D(4)(x),
        "normalize": F.normalize(x),
        "softmax": F.softmax(x, 1) + F.log_softmax(x),
        "linear": nn.Linear(63, 5)(rows),
        "matmul": paddle.matmul(rows, rows, transpose_y=True) + paddle.bmm(rows, rows.transpose([0, 2, 1])),
        "matmul of a vector": paddle.matmul(rows, rows[0, :, 0], transpose_x=True),
        "embedding": nn.Embedding(4, 3, padding_idx=1)(picks),
        "one hot": F.one_hot(picks, 4),
        "reshape": x.reshape([batch, 0, -1]).unsqueeze([0, -1]).squeeze(0),
        "split": paddle.concat(paddle.split(x, [2, -1, 3], 3)[::-1], -1),
        "chunk": paddle.stack(paddle.split(x, 2, 1), 2),
        "unbind": paddle.unbind(x, 1)[2] + paddle.unstack(x, 1)[1],
        "slice": x[:, -1, 1:-2, ::2],
        "expand": x[:, :1].expand([2, -1, 3, -1, -1]),
        "tile": paddle.tile(x, [2, 1, 1]),
        "gather": paddle.gather(x, picks[0, 0], 2) + paddle.index_select(x, picks[0, 1], 2),
        "gather nd": paddle.gather_nd(x[0], picks[0, :, :2]),
        "take along axis": paddle.take_along_axis(x, picks.unsqueeze(1), 1, broadcast=False),
        "flip": paddle.roll(paddle.flip(x, [1, 3]), 2, 2),
        "triangles": paddle.tril(x, 1) - 2 * paddle.triu(x),
        "pad": F.pad(x, [1, 2, 3, 0], value=2.0) + F.pad(x, [2, 1, 0, 3], "reflect"),
        "shuffles": F.pixel_shuffle(F.channel_shuffle(x, 2), 2),
        "top k": paddle.topk(x, 3)[0] + paddle.topk(x, 3, largest=False)[1].astype("float32"),
        "argsort": paddle.argsort(x, 2, descending=True),
        "cumsum": paddle.cumsum(x, 2),
        "grid": paddle.stack(paddle.meshgrid(paddle.arange(batch), paddle.arange(1, 7, 2))),
        "full": paddle.full([batch, 3], 1.5) + paddle.assign(np.array([1, 2, 3], "float32")),
        "lstm": lstm,
        "lstm state": hidden + 2 * cell,
        "gru": nn.GRU(9, 5)(steps)[0],
    }


def pir_unsupported_ops(x):
    """Between its two ends lie a branch and ops that quantir cannot run."""
    first, second = paddle.split(F.relu(nn.Conv2D(4, 4, 3)(x)), 2, 1)
    start = paddle.concat([second, first], 1).tanh()
    left, right = paddle.split(paddle.lgamma(start + 2), 2, 1)
    weight = paddle.create_parameter([1], "float32")
    chosen = static.nn.cond(left.mean() > -9, lambda: left * weight + right, lambda: left - right)
    return {"result": nn.Linear(7, 2)(paddle.digamma(chosen.abs() + 1).sigmoid())}


def op(type, results="Out", **arguments):
    """Append an op to the protobuf program. Arguments that are tensors are its inputs, and the rest attributes."""
    block = static.default_main_program().current_block()
    tensors = {name for name, value in arguments.items() if isinstance(next(iter(_list(value)), 0), static.Variable)}
    slots = results.split()
    outputs = [block.create_var(name=paddle.utils.unique_name.generate(type), dtype="float32") for _ in slots]
    block.append_op(
        type=type,
        inputs={name: arguments[name] for name in tensors},
        outputs={slot: [x for x, own in zip(outputs, slots, strict=True) if own == slot] for slot in slots},
        attrs={name: value for name, value in arguments.items() if name not in tensors},
    )
    return outputs[: slots.count(slots[0])] if slots.count(slots[0]) > 1 else outputs[0]


def _list(value):
    return value if isinstance(value, list) else [value]


def weight(*shape):
    return static.create_parameter(list(shape), "float32", default_initializer=nn.initializer.Uniform(0.1, 1))


def protobuf_many_ops(x):
    rows, picks = (
        op("flatten_contiguous_range", "Out XShape", X=x, start_axis=2, stop_axis=3),
        op("arg_max", X=x, axis=1, dtype=3),
    )
    batch = op("slice", Input=op("shape", Input=x), axes=[0], starts=[0], ends=[1], decrease_axis=[0])
    two, three = (op("fill_constant", shape=[1], value=float(n), str_value=str(n), dtype=2) for n in (2, 3))
    steps = op("transpose2", "Out XShape", X=rows, axis=[1, 0, 2])
    zeros = op("fill_constant_batch_size_like", Input=x, shape=[1, 1, 5], value=0.0, dtype=5, output_dim_idx=1)
    window = {"strides": [2, 2], "paddings": [1, 1], "ksize": [3, 3]}
    image = {"X": x, "data_layout": "NCHW", "align_corners": False}
    return {
        **{
            name: op(name, X=x)
            for name in ["relu6", "hard_swish", "hard_sigmoid", "swish", "mish", "gelu", "tanh", "assign"]
        },
        **{name: op(name, X=x, dim=[1, -1], keep_dim=True) for name in ("reduce_sum", "reduce_mean", "reduce_max")},
        **{name: op(f"elementwise_{name}", X=x, Y=weight(4, 7), axis=1) for name in ("sub", "div", "min")},
        "leaky_relu": op("leaky_relu", X=x, alpha=0.3),
        "prelu": op("prelu", X=x, Alpha=weight(4), mode="channel"),
        "clip": op("pow", X=op("clip", X=x, min=-0.5, max=0.25), factor=2.0),
        "dropout": op("dropout", "Out Mask", X=x, dropout_prob=0.25, is_test=True),
        "cast": op("cast", X=op("greater_than", X=x, Y=weight(9)), in_dtype=0, out_dtype=2),
        "sum": op("sum", X=[x, x, op("fill_any_like", X=x, value=2.0, dtype=-1)]),
        "conv": op("conv2d", "Output", Input=x, Filter=weight(6, 2, 3, 3), groups=2, paddings=[1, 0, 2, 1]),
        "conv transpose": op(
            "conv2d_transpose", "Output", Input=x, Filter=weight(4, 3, 3, 3), strides=[2, 2], output_size=[16, 19]
        ),
        "max pool": op("pool2d", X=x, pooling_type="max", ceil_mode=True, **window),
        "avg pool": op("pool2d", X=x, pooling_type="avg", exclusive=False, **window),
        "global pool": op("pool2d", X=x, pooling_type="avg", global_pooling=True, **window),
        "nearest": op("nearest_interp_v2", interp_method="nearest", scale=[1.5, 2.0], **image),
        "bilinear": op("bilinear_interp_v2", interp_method="bilinear", out_h=10, out_w=5, align_mode=0, **image),
        "bilinear to size": op("bilinear_interp_v2", interp_method="bilinear", SizeTensor=[three, two], **image),
        "layer norm": op("layer_norm", "Y Mean Variance", X=x, Scale=weight(63), Bias=weight(63), begin_norm_axis=2),
        "group norm": op("group_norm", "Y Mean Variance", X=x, Scale=weight(4), Bias=weight(4), groups=2),
        "mul": op("mul", X=x, Y=weight(63, 5), x_num_col_dims=2),
        "matmul": op("matmul", X=rows, Y=rows, transpose_Y=True, alpha=0.5),
        "matmul_v2": op("matmul_v2", X=rows, Y=weight(4, 2), trans_x=True),
        "embedding": op("lookup_table_v2", Ids=picks, W=weight(4, 3)),
        "reshape": op("reshape2", "Out XShape", X=x, shape=[0, 2, -1]),
        "squeeze": op("squeeze2", "Out XShape", X=op("unsqueeze2", "Out XShape", X=x, axes=[1, -1]), axes=[1]),
        "split": op("concat", X=op("split", "Out Out Out", X=x, sections=[2, -1, 3], axis=3)[::-1], axis=-1),
        "stack": op("stack", "Y", X=op("split", "Out Out", X=x, num=2, axis=1), axis=2),
        "slice": op("strided_slice", Input=x, axes=[3], starts=[1], ends=[-1], strides=[2], infer_flags=[1]),
        "expand": op("tile", X=op("expand_v2", X=x, shape=[2, -1, -1, -1, -1]), repeat_times=[2, 1]),
        "pad": op(
            "pad3d", X=op("unsqueeze2", "Out XShape", X=x, axes=[2]), paddings=[1, 2, 3, 0, 0, 1], mode="replicate"
        ),
        "top k": op("top_k_v2", "Out Indices", X=x, k=3, axis=2),
        "full": op("fill_constant", ShapeTensorList=[batch, three], shape=[-1, 3], value=1.5, dtype=5),
        "literal": op("assign_value", shape=[3], dtype=5, values=[1.0, 2.0, 3.0]),
        "lstm": op(
            "rnn",
            "Out DropoutState State State Reserve",
            Input=steps,
            PreState=[zeros, zeros],
            WeightList=[op("scale", X=weight(20, 63), scale=0.1), weight(20, 5), weight(20), weight(20)],
            mode="LSTM",
            input_size=63,
            hidden_size=5,
            is_test=True,
        ),
    }


def protobuf_unsupported_ops(x):
    start = op("tanh", X=op("conv2d", "Output", Input=x, Filter=weight(4, 4, 3, 3)))
    left, right = op("split", "Out Out", X=op("lgamma", X=op("scale", X=start, bias=2.0)), num=2, axis=1)
    factor, flag = (
        weight(1),
        op("less_than", X=op("reduce_mean", X=left, reduce_all=True), Y=op("scale", X=weight(1), bias=9.0)),
    )
    with mock.patch("paddle.logical_not", lambda x: op("logical_not", X=x)):
        chosen = static.nn.cond(
            flag,
            lambda: op("elementwise_add", X=op("elementwise_mul", X=left, Y=factor), Y=right),
            lambda: op("elementwise_sub", X=left, Y=right),
        )
    result = op("sigmoid", X=op("digamma", X=op("scale", X=op("abs", X=chosen), bias=1.0)))
    return {"result": op("matmul_v2", X=result, Y=weight(7, 2))}
