"""Small models that take each way through the Relay and Relax exports."""

import numpy as np
from support.relay import integers, normal

from quantir.api.loading import parse
from quantir.dialects import graph
from quantir.dialects.names import input_names

# Multiples of a quarter, so that roundings meet ties.
INPUTS = {
    "x": np.round(normal(2, 4, 5, 6) * 12) / 4,
    "t": normal(2, 5, 8),
    "q": integers(np.uint8, 2, 4, 5, 6),
    "s": integers(np.int8, 2, 5, 8),
    "a": integers(np.int32, 2, 4, 5, 6) >> 12,
}
WEIGHTS = {"w": normal(6, 2, 3, 3), "v": integers(np.int8, 6, 2, 3, 3), "d": integers(np.int8, 3, 8)}

FIXED, FLOAT = 'arithmetic="fixed_point"', 'arithmetic="float32"'
SCALES = "[[[0.001f]], [[0.0002f]], [[0.03125f]], [[0.0005f]]]"
POOL = "kernel=[3, 2], strides=[2, 2], padding=[1, 1, 1, 0]"

CASES = {
    "rounding": 'round(%x), nn.round(%x, ties="even"), quant.simulated_quantize(%x, 0.5f, 3, ties="even")',
    "quantize": 'quant.quantize(%x, 0.5f, 3, ties="away", min=0), quant.quantize(%x, 0.3f, 3, reciprocal=True), '
    f'quant.dequantize(quant.quantize(%x, {SCALES}, 0, dtype="int32"), {SCALES}, 5)',
    "requantize": ", ".join(
        f'quant.requantize(%a, {SCALES}, 0, 64f, 7, {arithmetic}, ties="{ties}", dtype="uint8", max=200), '
        f'quant.requantize(%q, 0.25f, 9, 1f, -1, {arithmetic}, ties="{ties}")'
        for arithmetic in (FIXED, FLOAT)
        for ties in ("up", "away", "even")
    ),
    "fixed point": "fixed_point_multiply(%a, multiplier=1500000000, shift=-3), "
    'quant.fixed_point_multiply(cast(%a, dtype="int64") * 100000i64, multiplier=1500000000, shift=-9, ties="away")',
    "qadd": ", ".join(
        f"quant.qadd(%q, 0.1f, 100, %a, 0.00002f, 0, 0.15f, 3, {arithmetic})" for arithmetic in (FIXED, FLOAT)
    ),
    "qconv": "quant.requantize(quant.qconv(%q, %v, 7, [1, 2, 3, 4, 5, 6], groups=2, padding=[1, 0, 2, 1]), "
    f'0.001f, 0, 1f, 0, {FIXED}, ties="up"), quant.qconv(%q, %v, [1, 2, 3, 4], groups=2), '
    "quant.qconv_transpose(%q, %v, 7, groups=2, strides=[2, 1], output_padding=[1, 0])",
    "qmatmul": "quant.qmatmul(%s, %d, 3, [1, 2, 3], transpose_rhs=True), quant.qmatmul(%s, transpose(%d), 0), "
    "quant.qmatmul(%s, %s, max(%s, axis=[2], keepdims=True), transpose_rhs=True)",
    "means": f"quant.qmean(%q, 0.1f, 100, 0.05f, 0, axes=[2, 3], {FIXED}), "
    f"quant.qavg_pool(%q, 0.1f, 100, 0.07f, 0, {POOL}, overhang=[1, 0]), "
    f"quant.qavg_pool(%q, 0.1f, 100, 0.07f, 0, {POOL}, count_padding=True, {FIXED})",
    "rows": "quant.qsoftmax(%s, input_scale=0.03f, scale=0.00390625f, zero_point=-128), "
    "quant.qsoftmax(%s, %t > 0f, axis=1, input_scale=0.03f, scale=0.0001f), "
    'quant.qnormalize(cast(%s, dtype="int16"), epsilon=5), quant.qattention(%s, %s, %s, [0.001f, 0.0002f], heads=2)',
    "lookup": 'quant.lookup(%s, arange(0, 512, 2, dtype="int32")), quant.range_scale(min(%t), max(%t), steps=255)',
    "activations": "nn.gelu(%t), nn.gelu(%t, approximate=True), nn.silu(%t), nn.hard_swish(%t), nn.softplus(%t), "
    'nn.math(%t, function="expm1"), nn.clip(%t, min=0f), nn.leaky_relu(%t, alpha=0.1f), log2(abs(%t))',
    "attention": "nn.attention(%t, %t, %t, [[0f], [-inff], [0f], [0f], [0f]], heads=2, scale=0.5f), "
    "nn.layer_norm(%t, max(%t, axis=[0, 1]), min(%t, axis=[0, 1]))",
    "convolutions": "nn.conv(%x, %w, [1f, 2f, 3f, 4f, 5f, 6f], groups=2, dilations=[2, 1]), "
    "nn.conv(transpose(%x, axes=[0, 2, 3, 1]), %w, groups=2, channels_last=True), nn.conv_transpose(%x, %w, groups=2)",
    "pools": f"nn.max_pool(%q, {POOL}, overhang=[1, 1]), nn.avg_pool(%x, {POOL}, overhang=[1, 1], count_padding=True), "
    f"nn.avg_pool(%q, {POOL}), nn.adaptive_max_pool2d(%x, output_size=[2, 4]), nn.global_avg_pool2d(%q)",
    "resize": 'nn.upsampling(%q, scale_h=2f, scale_w=2f), image.resize2d(%x, size=[7, 4], method="cubic"), '
    'image.resize2d(%x, size=[10, 3], method="nearest"), image.resize1d(%t, size=[5])',
    "movement": "nn.mirror_pad(%s, pad_width=[[0, 0], [1, 2], [0, 1]]), "
    "nn.pad(%s, 3, pad_width=[[1, 0], [0, 0], [0, 2]]), "
    "reverse(%t, axis=1), nn.take(%t, [-1, 0], axis=1), gather_nd(%t, [[0, -1], [-2, 1]]), topk(%t, k=3).0, "
    'scatter_nd(%t, [[-1], [2]], [[1f, 2f, 3f, 4f, 5f, 6f, 7f, 8f]], mode="add")',
    "reductions": "argmax(%x, axis=[2], select_last_index=True), any(%t > 2f, axis=[1]), mean(%s), cumsum(%a, axis=3)",
}

DYNAMIC = """def @main(%x: Tensor[(?, ?, 4), float32], %table: Tensor[(9, 4), float32]) {
  %sizes = shape_of(%x);
  %rows = dyn.strided_slice(%table, [0], expand_dims(take(%sizes, 1), axis=0), [1]);
  %heads = transpose(reshape(%x + %rows, newshape=[0, 0, 2, 2]), axes=[0, 2, 1, 3]);
  (nn.matmul(%heads, %heads, transpose_b=True), broadcast_to_like(cast(take(%sizes, 0), dtype="float32"), %x))
}"""


def case(name):
    """The module, and its inputs."""
    arrays = INPUTS | WEIGHTS
    parameters = ", ".join(f"%{key}: Tensor[({', '.join(map(str, x.shape))}), {x.dtype}]" for key, x in arrays.items())
    module = parse(f"def @main({parameters}) {{ ({CASES[name]}) }}", params=WEIGHTS)
    return module, {key: INPUTS[key] for key in input_names(graph.main(module))}
