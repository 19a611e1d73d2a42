"""Convolutions, pools, norms and resampling in every layout, against torch."""

import numpy as np
import pytest
import torch
from support.relay import assert_matches, evaluate, integers, normal
from torch.nn import functional as F

X, V, LINE = normal(2, 4, 7, 6), normal(1, 2, 4, 5, 4), normal(2, 4, 9)
G, B = normal(4), normal(4) + 1


def tensors(*arrays):
    return [torch.from_numpy(array) for array in arrays]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(("x", "groups"), [(LINE, 1), (X, 2), (X, 4), (V, 1)], ids=["1d", "grouped", "depthwise", "3d"])
def test_convolution(x, groups, channels_last, transposed):
    rank, channels = x.ndim - 2, x.shape[1]
    weight = normal(*((channels, 8 // groups) if transposed else (8, channels // groups)), *[2] * rank)
    name, extra = (f"conv_transpose{rank}d", {"output_padding": 1}) if transposed else (f"conv{rank}d", {})
    expected = getattr(F, name)(*tensors(x, weight), stride=2, padding=1, dilation=2, groups=groups, **extra).numpy()
    attributes = f"strides={[2] * rank}, padding={[1] * rank}, dilation={[2] * rank}, groups={groups}, channels=8"
    attributes += f", output_padding={[1] * rank}" * transposed
    if channels_last:
        spatial = "DHW"[-rank:]
        attributes += f', data_layout="N{spatial}C", kernel_layout="{spatial}{"IO" if transposed else "OI"}"'
        x, weight, expected = np.moveaxis(x, 1, -1), np.moveaxis(weight, (0, 1), (-2, -1)), np.moveaxis(expected, 1, -1)
    assert_matches(
        evaluate(f"nn.conv{rank}d{'_transpose' * transposed}(%x, %w, {attributes})", x=x, w=weight), expected
    )


def test_convolution_in_blocked_layouts():
    weight = normal(6, 4, 3, 3)
    body = """
      %0 = layout_transform(%x, src_layout="NCHW", dst_layout="NCHW2c");
      %1 = layout_transform(%w, src_layout="OIHW", dst_layout="OIHW2i3o");
      %2 = nn.contrib_conv2d_NCHWc(%0, %1, data_layout="NCHW2c", kernel_layout="OIHW2i3o", out_layout="NCHW3c");
      layout_transform(%2, src_layout="NCHW3c", dst_layout="NCHW")"""
    assert_matches(evaluate(body, x=X, w=weight), F.conv2d(*tensors(X, weight)).numpy())


def test_qnn_depthwise_with_a_multiplier_and_a_zero_point_for_each_channel():
    x, weight, zeros = integers(np.uint8, 1, 3, 5, 5), integers(np.uint8, 3, 2, 3, 3), np.array([1, 130, 255])
    centred = x - 7.0, (weight - zeros[:, None, None, None] * 1.0).reshape(6, 1, 3, 3)
    body = "qnn.conv2d(%x, %w, 7, [1, 130, 255], 1f, 1f, padding=[1, 1], groups=3, channels=6, out_dtype='int32')"
    assert_matches(evaluate(body, x=x, w=weight), F.conv2d(*tensors(*centred), padding=1, groups=3).int().numpy())


CASES = {
    "nn.max_pool1d(%s, pool_size=[2], strides=[2], ceil_mode=True)": lambda s, **_: F.max_pool1d(s, 2, ceil_mode=True),
    "nn.avg_pool3d(%v, pool_size=[2, 3, 2], padding=[1, 1, 0])": lambda v, **_: F.avg_pool3d(
        v, (2, 3, 2), 1, (1, 1, 0), count_include_pad=False
    ),
    "nn.avg_pool2d(%x, pool_size=[3, 3], strides=[2, 2], padding=[1], ceil_mode=True, count_include_pad=True)": (
        lambda x, **_: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True)
    ),
    'nn.global_max_pool2d(%x, layout="NHWC")': lambda x, **_: x.amax((1, 2), keepdim=True),
    "nn.adaptive_avg_pool1d(%s, output_size=[4])": lambda s, **_: F.adaptive_avg_pool1d(s, 4),
    "nn.adaptive_max_pool3d(%v, output_size=[3])": lambda v, **_: F.adaptive_max_pool3d(v, 3),
    "nn.layer_norm(%x, %g, %b, axis=1, center=False)": lambda x, g, **_: F.layer_norm(x.movedim(1, -1), [4], g).movedim(
        -1, 1
    ),
    "nn.batch_norm(%x, %g, %b, %b, abs(%g), scale=False).0": lambda x, g, b, **_: F.batch_norm(x, b, g.abs(), None, b),
    "nn.group_norm(%x, %g, %b, num_groups=2, epsilon=0.1f)": lambda x, g, b, **_: F.group_norm(x, 2, g, b, 0.1),
    "nn.instance_norm(transpose(%x, axes=[0, 2, 3, 1]), %g, %b, axis=-1)": lambda x, g, b, **_: F.instance_norm(
        x, weight=g, bias=b
    ).movedim(1, -1),
    "nn.lrn(%x, size=4, alpha=0.5f, bias=1f)": lambda x, **_: F.local_response_norm(x, 4, 0.5),
    'image.resize1d(%s, size=[13], coordinate_transformation_mode="align_corners")': lambda s, **_: F.interpolate(
        s, 13, mode="linear", align_corners=True
    ),
    'image.resize2d(%x, size=[9, 11], method="cubic", cubic_alpha=-0.75f)': lambda x, **_: F.interpolate(
        x, (9, 11), mode="bicubic"
    ),
    'image.resize2d(%x, size=[21, 12], method="nearest_neighbor", coordinate_transformation_mode="asymmetric")': (
        lambda x, **_: F.interpolate(x, (21, 12))
    ),
    'nn.upsampling(%x, scale_h=2f, scale_w=1.5f, method="bilinear", align_corners=True)': lambda x, **_: F.interpolate(
        x, (14, 9), mode="bilinear", align_corners=True
    ),
    'nn.upsampling3d(%v, scale_d=2f, scale_h=2f, scale_w=2f, method="trilinear")': lambda v, **_: F.interpolate(
        v, scale_factor=2, mode="trilinear"
    ),
    "image.grid_sample(%x, %p)": lambda x, p, **_: F.grid_sample(x, p.movedim(1, -1), align_corners=True),
    'image.grid_sample(%x, %p, method="nearest", padding_mode="border", align_corners=False)': (
        lambda x, p, **_: F.grid_sample(x, p.movedim(1, -1), "nearest", "border", False)
    ),
}


@pytest.mark.parametrize("body", CASES)
def test_layer(body):
    inputs = {"x": X, "v": V, "s": LINE, "g": G, "b": B, "p": normal(2, 2, 3, 5)}
    expected = CASES[body](**dict(zip(inputs, tensors(*inputs.values()), strict=True)))
    assert_matches(evaluate(body, **inputs), expected.numpy())


def sampled(image, ys, xs):
    """Bilinear samples at pixel coordinates."""
    grid = np.stack(np.meshgrid(2 * xs / (image.shape[2] - 1) - 1, 2 * ys / (image.shape[1] - 1) - 1), -1)
    return F.grid_sample(*tensors(image[None], np.float32(grid[None])), padding_mode="border", align_corners=True)[0]


def test_roi_align():
    rois = np.float32([[1, 1, 2, 9, 11], [0, 0, 0, 11, 6]])
    steps = (np.arange(6) + 0.5) / 6
    expected = [
        F.avg_pool2d(sampled(X[int(n)], (top + steps * (bottom - top)) / 2, (left + steps * (right - left)) / 2), 2)
        for n, left, top, right, bottom in rois
    ]
    output = evaluate("vision.roi_align(%x, %r, pooled_size=[3, 3], spatial_scale=0.5f, sample_ratio=2)", x=X, r=rois)
    assert_matches(output, np.stack(expected))


def test_crop_and_resize():
    body = "image.crop_and_resize(%x, [[0.1f, 0.2f, 0.9f, 1.3f]], [1], crop_size=[3, 4], extrapolation_value=5f)"
    expected = sampled(X[1], np.linspace(0.1, 0.9, 3) * 6, np.linspace(0.2, 1.3, 4) * 5).numpy()
    expected[..., 3] = 5
    assert_matches(evaluate(body, x=X), expected[None])
