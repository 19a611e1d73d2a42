// RUN: quantir-opt %s --split-input-file --verify-diagnostics

// Each verifier message of the `nn` dialect.

func.func @wrong_kind(%a: tensor<2xi32>) {
  // expected-error @+1 {{the input must be float, but is int32}}
  %0 = nn.exp %a
  func.return
}

// -----

func.func @mixed_types(%a: tensor<2xf32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{element types differ: float32 and int32}}
  %0 = nn.add %a, %b
  func.return
}

// -----

func.func @no_broadcast(%a: tensor<2xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{shapes [2] and [3] do not broadcast}}
  %0 = nn.add %a, %b
  func.return
}

// -----

func.func @axis_outside(%a: tensor<2xf32>) {
  // expected-error @+1 {{axes [1] must be distinct and lie in [0, 1)}}
  %0 = nn.softmax %a {axis = 1}
  func.return
}

// -----

func.func @too_few_sizes() {
  // expected-error @+1 {{1 values do not fill the shape}}
  %0 = nn.sizes {values = [1], shape = [2]}
  func.return
}

// -----

func.func @reshape_changes_size(%a: tensor<6xf32>) {
  // expected-error @+1 {{cannot reshape [6] to [4]}}
  %0 = nn.reshape %a {shape = [4]}
  func.return
}

// -----

func.func @no_permutation(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{axes [0, 0] are no permutation of 2 axes}}
  %0 = nn.transpose %a {axes = [0, 0]}
  func.return
}

// -----

func.func @broadcast_shrinks(%a: tensor<3xf32>) {
  // expected-error @+1 {{the input of shape [3] does not broadcast to [2]}}
  %0 = nn.broadcast %a {shape = [2]}
  func.return
}

// -----

func.func @slice_without_step(%a: tensor<3xf32>) {
  // expected-error @+1 {{needs a start, a size and a non-zero step for each axis}}
  %0 = nn.slice %a {starts = [0], shape = [2], steps = [0]}
  func.return
}

// -----

func.func @slice_outside(%a: tensor<3xf32>) {
  // expected-error @+1 {{elements 2 to 3 lie outside an axis of 3}}
  %0 = nn.slice %a {starts = [2], shape = [2]}
  func.return
}

// -----

func.func @empty_concat() {
  // expected-error @+1 {{needs at least one input}}
  %0 = nn.concat {axis = 0}
  func.return
}

// -----

func.func @uneven_concat(%a: tensor<2x3xf32>, %b: tensor<2x4xf32>) {
  // expected-error @+1 {{shapes [2, 3] and [2, 4] differ off axis 0}}
  %0 = nn.concat %a, %b {axis = 0}
  func.return
}

// -----

func.func @negative_pad(%a: tensor<3xf32>, %b: tensor<f32>) {
  // expected-error @+1 {{needs two widths for each axis, none of them negative}}
  %0 = nn.pad %a, %b {padding = [-1, 0]}
  func.return
}

// -----

func.func @pad_with_a_vector(%a: tensor<3xf32>, %b: tensor<1xf32>) {
  // expected-error @+1 {{the value must be a scalar}}
  %0 = nn.pad %a, %b {padding = [1, 0]}
  func.return
}

// -----

func.func @gather_of_other_rank(%a: tensor<3x2xf32>, %b: tensor<2xi64>) {
  // expected-error @+1 {{the indices must have the input's rank}}
  %0 = nn.gather %a, %b {axis = 0}
  func.return
}

// -----

func.func @coordinates_too_long(%a: tensor<3xf32>, %b: tensor<2xi64>) {
  // expected-error @+1 {{no longer than the input's rank}}
  %0 = nn.gather_nd %a, %b
  func.return
}

// -----

func.func @norm_of_other_width(%a: tensor<2x3xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{a parameter has shape [2], but there are 3 channels}}
  %0 = nn.layer_norm %a, %b, %b
  func.return
}

// -----

func.func @no_spatial_axis(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{the input must have batch, channel and spatial axes, but has rank 2}}
  %0 = nn.max_pool %a {kernel = [2]}
  func.return
}

// -----

func.func @too_few_strides(%a: tensor<1x2x4x4xf32>, %b: tensor<3x2x3x3xf32>) {
  // expected-error @+1 {{needs a stride, a dilation and two paddings for each of 2 spatial axes}}
  %0 = nn.conv %a, %b {strides = [1]}
  func.return
}

// -----

func.func @zero_stride(%a: tensor<1x2x4x4xf32>, %b: tensor<3x2x3x3xf32>) {
  // expected-error @+1 {{kernel sizes, strides and dilations must be positive numbers}}
  %0 = nn.conv %a, %b {strides = [0, 1]}
  func.return
}

// -----

func.func @negative_padding(%a: tensor<1x2x4x4xf32>, %b: tensor<3x2x3x3xf32>) {
  // expected-error @+1 {{padding must not be negative}}
  %0 = nn.conv %a, %b {padding = [0, 0, 0, -1]}
  func.return
}

// -----

func.func @kernel_of_other_rank(%a: tensor<1x2x4x4xf32>, %b: tensor<3x2x3xf32>) {
  // expected-error @+1 {{the kernel has 1 axes, the input 2}}
  %0 = nn.conv %a, %b
  func.return
}

// -----

func.func @kernel_too_large(%a: tensor<1x2x4x4xf32>, %b: tensor<3x2x3x3xf32>) {
  // expected-error @+1 {{a kernel of [3, 3] does not fit an input of [4, 4]}}
  %0 = nn.conv %a, %b {dilations = [2, 2]}
  func.return
}

// -----

func.func @wrong_groups(%a: tensor<1x2x4x4xf32>, %b: tensor<3x2x3x3xf32>) {
  // expected-error @+1 {{in 2 groups does not fit 2 channels}}
  %0 = nn.conv %a, %b {groups = 2}
  func.return
}

// -----

func.func @conv_bias(%a: tensor<1x2x4x4xf32>, %b: tensor<3x2x3x3xf32>, %c: tensor<2xf32>) {
  // expected-error @+1 {{the bias must have shape [3]}}
  %0 = nn.conv %a, %b, %c
  func.return
}

// -----

func.func @output_padding(%a: tensor<1x2x4x4xf32>, %b: tensor<3x2x3x3xf32>) {
  // expected-error @+1 {{needs an output padding for each spatial axis}}
  %0 = nn.conv_transpose %a, %b {output_padding = [1]}
  func.return
}

// -----

func.func @overhang(%a: tensor<1x2x4x4xf32>) {
  // expected-error @+1 {{needs an overhang for each spatial axis}}
  %0 = nn.max_pool %a {kernel = [2, 2], overhang = [1]}
  func.return
}

// -----

func.func @adaptive_size(%a: tensor<1x2x4x4xf32>) {
  // expected-error @+1 {{needs a size for each of 2 spatial axes}}
  %0 = nn.adaptive_pool %a {kind = "avg", size = [1]}
  func.return
}

// -----

func.func @resize_rank(%a: tensor<4x4xf32>) {
  // expected-error @+1 {{needs a size, and a positive scale if any, for each axis}}
  %0 = nn.resize %a {shape = [8], mode = "linear"}
  func.return
}

// -----

func.func @vector_product(%a: tensor<3xf32>) {
  // expected-error @+1 {{both matrices must have rank 2 or more}}
  %0 = nn.matmul %a, %a
  func.return
}

// -----

func.func @depths_differ(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{rows of 3 cannot meet columns of 2}}
  %0 = nn.matmul %a, %a
  func.return
}

// -----

func.func @matmul_bias(%a: tensor<2x2xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{the bias must have shape [2]}}
  %0 = nn.matmul %a, %a, %b
  func.return
}

// -----

func.func @attention_rank(%a: tensor<2x4xf32>) {
  // expected-error @+1 {{query, key and value must have rank 3}}
  %0 = nn.attention %a, %a, %a {heads = 1, scale = 1.0}
  func.return
}

// -----

func.func @attention_lengths(%a: tensor<1x2x4xf32>, %b: tensor<1x3x4xf32>) {
  // expected-error @+1 {{and value [1, 3, 4] disagree}}
  %0 = nn.attention %a, %a, %b {heads = 1, scale = 1.0}
  func.return
}

// -----

func.func @attention_heads(%a: tensor<1x2x4xf32>) {
  // expected-error @+1 {{widths [4, 4] do not split into 3 heads}}
  %0 = nn.attention %a, %a, %a {heads = 3, scale = 1.0}
  func.return
}
