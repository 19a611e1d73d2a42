// RUN: quantir-opt %s --split-input-file --verify-diagnostics

func.func @no_scale() {
  // expected-error @+1 {{the scale is missing (Ascend error 161001)}}
  %0 = "quant.trans_quant_param"() : () -> tensor<3xui64>
  func.return
}

// -----
func.func @no_result(%a: tensor<3xf32>) {
  // expected-error @+1 {{(Ascend error 161001)}}
  "quant.trans_quant_param"(%a) : (tensor<3xf32>) -> ()
  func.return
}

// -----
func.func @half_scale(%a: tensor<3xf16>) {
  // expected-error @+1 {{the scale must be float32, but is float16 (Ascend error 161002)}}
  %0 = "quant.trans_quant_param"(%a) : (tensor<3xf16>) -> tensor<3xui64>
  func.return
}

// -----
func.func @integer_offset(%a: tensor<3xf32>, %b: tensor<3xi32>) {
  // expected-error @+1 {{the offset must be float32, but is int32 (Ascend error 161002)}}
  %0 = "quant.trans_quant_param"(%a, %b) : (tensor<3xf32>, tensor<3xi32>) -> tensor<3xui64>
  func.return
}

// -----
func.func @scalar_scale(%a: tensor<f32>) {
  // expected-error @+1 {{the scale must have rank 1 or 2, not 0 (Ascend error 161002)}}
  %0 = "quant.trans_quant_param"(%a) : (tensor<f32>) -> tensor<ui64>
  func.return
}

// -----
func.func @deep_offset(%a: tensor<3xf32>, %b: tensor<1x1x3xf32>) {
  // expected-error @+1 {{the offset must have rank 1 or 2, not 3 (Ascend error 161002)}}
  %0 = "quant.trans_quant_param"(%a, %b) : (tensor<3xf32>, tensor<1x1x3xf32>) -> tensor<3xui64>
  func.return
}

// -----
func.func @empty_scale(%a: tensor<0xf32>) {
  // expected-error @+1 {{the scale must not be empty (Ascend error 161002)}}
  %0 = "quant.trans_quant_param"(%a) : (tensor<0xf32>) -> tensor<0xui64>
  func.return
}

// -----
func.func @empty_offset(%a: tensor<1xf32>, %b: tensor<0xf32>) {
  // expected-error @+1 {{the offset must not be empty (Ascend error 161002)}}
  %0 = "quant.trans_quant_param"(%a, %b) : (tensor<1xf32>, tensor<0xf32>) -> tensor<1xui64>
  func.return
}

// -----
func.func @grouped_scale_with_offset(%a: tensor<2x3xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{with an offset, the scale must have shape [1], [n] or [1, n], not [2, 3] (Ascend error 161002)}}
  %0 = "quant.trans_quant_param"(%a, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xui64>
  func.return
}

// -----
func.func @grouped_offset(%a: tensor<3xf32>, %b: tensor<2x3xf32>) {
  // expected-error @+1 {{with an offset, the offset must have shape [1], [n] or [1, n], not [2, 3] (Ascend error 161002)}}
  %0 = "quant.trans_quant_param"(%a, %b) : (tensor<3xf32>, tensor<2x3xf32>) -> tensor<3xui64>
  func.return
}

// -----
func.func @lengths_differ(%a: tensor<3xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{a scale of [3] does not fit an offset of [4] (Ascend error 161002)}}
  %0 = "quant.trans_quant_param"(%a, %b) : (tensor<3xf32>, tensor<4xf32>) -> tensor<4xui64>
  func.return
}

// -----
func.func @rank_2_scale_does_not_broadcast(%a: tensor<1x1xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{a scale of [1, 1] does not fit an offset of [3] (Ascend error 161002)}}
  %0 = "quant.trans_quant_param"(%a, %b) : (tensor<1x1xf32>, tensor<3xf32>) -> tensor<1x3xui64>
  func.return
}

// -----
func.func @narrow_result(%a: tensor<3xf32>) {
  // expected-error @+1 {{the result must be uint64 or int64, but is uint32 (Ascend error 161002)}}
  %0 = "quant.trans_quant_param"(%a) : (tensor<3xf32>) -> tensor<3xui32>
  func.return
}

// -----
func.func @result_of_another_shape(%a: tensor<1x3xf32>) {
  // expected-error @+1 {{the result must have shape [1, 3], not [3] (Ascend error 161002)}}
  %0 = "quant.trans_quant_param"(%a) : (tensor<1x3xf32>) -> tensor<3xui64>
  func.return
}

// -----
func.func @result_shorter_than_the_offset(%a: tensor<1xf32>, %b: tensor<1x3xf32>) {
  // expected-error @+1 {{the result must have shape [3], not [1] (Ascend error 161002)}}
  %0 = "quant.trans_quant_param"(%a, %b) : (tensor<1xf32>, tensor<1x3xf32>) -> tensor<1xui64>
  func.return
}

// -----
func.func @unknown_round_mode(%a: tensor<3xf32>) {
  // expected-error @+1 {{must be one of truncate, nearest}}
  %0 = "quant.trans_quant_param"(%a) <{round_mode = "up"}> : (tensor<3xf32>) -> tensor<3xui64>
  func.return
}

// -----
func.func @unsigned_input(%a: tensor<2x4xui8>, %b: tensor<4x3xi8>, %c: tensor<3xui64>) {
  // expected-error @+1 {{the input must be int8, but is uint8 (Ascend error 161002)}}
  %0 = "quant.ascend_matmul"(%a, %b, %c) <{dtype = i8}> : (tensor<2x4xui8>, tensor<4x3xi8>, tensor<3xui64>) -> tensor<2x3xi8>
  func.return
}

// -----
func.func @wide_weight(%a: tensor<2x4xi8>, %b: tensor<4x3xi16>, %c: tensor<3xui64>) {
  // expected-error @+1 {{the weight must be int8, but is int16 (Ascend error 161002)}}
  %0 = "quant.ascend_matmul"(%a, %b, %c) <{dtype = i8}> : (tensor<2x4xi8>, tensor<4x3xi16>, tensor<3xui64>) -> tensor<2x3xi8>
  func.return
}

// -----
func.func @unpacked_scale(%a: tensor<2x4xi8>, %b: tensor<4x3xi8>, %c: tensor<3xf32>) {
  // expected-error @+1 {{the packed scale must be uint64 or int64, but is float32 (Ascend error 161002)}}
  %0 = "quant.ascend_matmul"(%a, %b, %c) <{dtype = i8}> : (tensor<2x4xi8>, tensor<4x3xi8>, tensor<3xf32>) -> tensor<2x3xi8>
  func.return
}

// -----
func.func @float_bias(%a: tensor<2x4xi8>, %b: tensor<4x3xi8>, %c: tensor<3xui64>, %d: tensor<3xf32>) {
  // expected-error @+1 {{with a packed scale, the bias must be int32, but is float32 (Ascend error 161002)}}
  %0 = "quant.ascend_matmul"(%a, %b, %c, %d) <{dtype = i8}> : (tensor<2x4xi8>, tensor<4x3xi8>, tensor<3xui64>, tensor<3xf32>) -> tensor<2x3xi8>
  func.return
}

// -----
func.func @short_bias(%a: tensor<2x4xi8>, %b: tensor<4x3xi8>, %c: tensor<3xui64>, %d: tensor<2xi32>) {
  // expected-error @+1 {{the bias must have shape [3], not [2] (Ascend error 161002)}}
  %0 = "quant.ascend_matmul"(%a, %b, %c, %d) <{dtype = i8}> : (tensor<2x4xi8>, tensor<4x3xi8>, tensor<3xui64>, tensor<2xi32>) -> tensor<2x3xi8>
  func.return
}

// -----
func.func @float32_result(%a: tensor<2x4xi8>, %b: tensor<4x3xi8>, %c: tensor<3xui64>) {
  // expected-error @+1 {{the result must be int8 or float16, but is float32 (Ascend error 161002)}}
  %0 = "quant.ascend_matmul"(%a, %b, %c) <{dtype = f32}> : (tensor<2x4xi8>, tensor<4x3xi8>, tensor<3xui64>) -> tensor<2x3xf32>
  func.return
}

// -----
func.func @words_against_n(%a: tensor<2x4xi8>, %b: tensor<4x3xi8>, %c: tensor<4xui64>) {
  // expected-error @+1 {{the packed scale must have shape [1] or [3] or [1, 3], not [4] (Ascend error 161002)}}
  %0 = "quant.ascend_matmul"(%a, %b, %c) <{dtype = i8}> : (tensor<2x4xi8>, tensor<4x3xi8>, tensor<4xui64>) -> tensor<2x3xi8>
  func.return
}

// -----
func.func @a_word_for_each_token(%a: tensor<2x4xi8>, %b: tensor<4x3xi8>, %c: tensor<2x1xui64>) {
  // expected-error @+1 {{or [1, 3], not [2, 1] (Ascend error 161002)}}
  %0 = "quant.ascend_matmul"(%a, %b, %c) <{dtype = i8}> : (tensor<2x4xi8>, tensor<4x3xi8>, tensor<2x1xui64>) -> tensor<2x3xi8>
  func.return
}

// -----
func.func @offset_with_float16(%a: tensor<2x4xi8>, %b: tensor<4x3xi8>) {
  %s = nn.constant dense<1.0> : tensor<3xf32>
  %words = quant.trans_quant_param %s, %s
  // expected-error @+1 {{an offset needs an int8 result, not float16 (Ascend error 161002)}}
  %0 = "quant.ascend_matmul"(%a, %b, %words) <{dtype = f16}> : (tensor<2x4xi8>, tensor<4x3xi8>, tensor<3xui64>) -> tensor<2x3xf16>
  func.return
}

// -----
func.func @folded_offset_with_float16(%a: tensor<2x4xi8>, %b: tensor<4x3xi8>) {
  %words = nn.constant dense<70507248484352> : tensor<1xui64>
  // expected-error @+1 {{an offset needs an int8 result, not float16 (Ascend error 161002)}}
  %0 = "quant.ascend_matmul"(%a, %b, %words) <{dtype = f16}> : (tensor<2x4xi8>, tensor<4x3xi8>, tensor<1xui64>) -> tensor<2x3xf16>
  func.return
}

// -----
func.func @words_against_g(%a: tensor<5x4xi8>, %b: tensor<2x4x3xi8>, %c: tensor<2xi64>, %d: tensor<3xui64>) {
  // expected-error @+1 {{the packed scale must have shape [2] or [2, 1] or [2, 3], not [3] (Ascend error 161002)}}
  %0 = "quant.ascend_grouped_matmul"(%a, %b, %c, %d) <{dtype = i8}> : (tensor<5x4xi8>, tensor<2x4x3xi8>, tensor<2xi64>, tensor<3xui64>) -> tensor<5x3xi8>
  func.return
}

// -----
func.func @grouped_with_offset(%a: tensor<5x4xi8>, %b: tensor<2x4x3xi8>, %c: tensor<2xi64>) {
  %s = nn.constant dense<1.0> : tensor<2xf32>
  %words = quant.trans_quant_param %s, %s
  // expected-error @+1 {{a grouped matmul takes no offset (Ascend error 161002)}}
  %0 = "quant.ascend_grouped_matmul"(%a, %b, %c, %words) <{dtype = i8}> : (tensor<5x4xi8>, tensor<2x4x3xi8>, tensor<2xi64>, tensor<2xui64>) -> tensor<5x3xi8>
  func.return
}

// -----
func.func @ungrouped_weight(%a: tensor<2x4xi8>, %b: tensor<4x3xi8>, %c: tensor<2xi64>, %d: tensor<2xui64>) {
  // expected-error @+1 {{the input must have rank 2, and the weight rank 3 (Ascend error 161002)}}
  %0 = "quant.ascend_grouped_matmul"(%a, %b, %c, %d) <{dtype = i8}> : (tensor<2x4xi8>, tensor<4x3xi8>, tensor<2xi64>, tensor<2xui64>) -> tensor<2x3xi8>
  func.return
}

// -----
func.func @narrow_group_list(%a: tensor<5x4xi8>, %b: tensor<2x4x3xi8>, %c: tensor<2xi32>, %d: tensor<2xui64>) {
  // expected-error @+1 {{the group list must be int64, but is int32 (Ascend error 161002)}}
  %0 = "quant.ascend_grouped_matmul"(%a, %b, %c, %d) <{dtype = i8}> : (tensor<5x4xi8>, tensor<2x4x3xi8>, tensor<2xi32>, tensor<2xui64>) -> tensor<5x3xi8>
  func.return
}

// -----
func.func @long_group_list(%a: tensor<5x4xi8>, %b: tensor<2x4x3xi8>, %c: tensor<3xi64>, %d: tensor<2xui64>) {
  // expected-error @+1 {{the group list must have shape [2], not [3] (Ascend error 161002)}}
  %0 = "quant.ascend_grouped_matmul"(%a, %b, %c, %d) <{dtype = i8}> : (tensor<5x4xi8>, tensor<2x4x3xi8>, tensor<3xi64>, tensor<2xui64>) -> tensor<5x3xi8>
  func.return
}

// -----
func.func @one_bias_for_all_groups(%a: tensor<5x4xi8>, %b: tensor<2x4x3xi8>, %c: tensor<2xi64>, %d: tensor<2xui64>, %e: tensor<3xi32>) {
  // expected-error @+1 {{the bias must have shape [2, 3], not [3] (Ascend error 161002)}}
  %0 = "quant.ascend_grouped_matmul"(%a, %b, %c, %d, %e) <{dtype = i8}> : (tensor<5x4xi8>, tensor<2x4x3xi8>, tensor<2xi64>, tensor<2xui64>, tensor<3xi32>) -> tensor<5x3xi8>
  func.return
}

// -----
func.func @one_word_for_all_channels(%a: tensor<1x2x4x4xi8>, %b: tensor<3x2x1x1xi8>, %c: tensor<1xui64>) {
  // expected-error @+1 {{the packed scale must have shape [3], not [1] (Ascend error 161002)}}
  %0 = "quant.ascend_conv"(%a, %b, %c) <{dtype = i8}> : (tensor<1x2x4x4xi8>, tensor<3x2x1x1xi8>, tensor<1xui64>) -> tensor<1x3x4x4xi8>
  func.return
}

// -----
func.func @conv_bias(%a: tensor<1x2x4x4xi8>, %b: tensor<3x2x1x1xi8>, %c: tensor<3xui64>, %d: tensor<2xi32>) {
  // expected-error @+1 {{the bias must have shape [3], not [2] (Ascend error 161002)}}
  %0 = "quant.ascend_conv"(%a, %b, %c, %d) <{dtype = i8}> : (tensor<1x2x4x4xi8>, tensor<3x2x1x1xi8>, tensor<3xui64>, tensor<2xi32>) -> tensor<1x3x4x4xi8>
  func.return
}

// -----
func.func @wide_zero_point(%a: tensor<1x2x4x4xi8>, %b: tensor<3x2x1x1xi8>, %c: tensor<3xui64>) {
  // expected-error @+1 {{the zero point 128 is no int8 (Ascend error 161002)}}
  %0 = "quant.ascend_conv"(%a, %b, %c) <{dtype = i8, input_zero_point = 128}> : (tensor<1x2x4x4xi8>, tensor<3x2x1x1xi8>, tensor<3xui64>) -> tensor<1x3x4x4xi8>
  func.return
}
