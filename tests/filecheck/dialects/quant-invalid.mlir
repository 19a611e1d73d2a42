// RUN: quantir-opt %s --split-input-file --verify-diagnostics

// Each verifier message of the `quant` dialect's conversions and layers, and of the `cpu` dialect.

func.func @integer_scale(%a: tensor<2xi8>, %b: tensor<i32>) {
  // expected-error @+1 {{a scale must be float32, but is int32}}
  %0 = quant.dequantize %a, %b, %b
  func.return
}

// -----

func.func @float_zero_point(%a: tensor<2xi8>, %b: tensor<f32>) {
  // expected-error @+1 {{a zero point must be integer, but is float32}}
  %0 = quant.dequantize %a, %b, %b
  func.return
}

// -----

func.func @too_many_scales(%a: tensor<2xi8>, %b: tensor<3xf32>, %c: tensor<i32>) {
  // expected-error @+1 {{a scale of shape [3] does not broadcast to [2]}}
  %0 = quant.dequantize %a, %b, %c
  func.return
}

// -----

func.func @float_result(%a: tensor<2xf32>, %b: tensor<f32>, %c: tensor<i32>) {
  // expected-error @+1 {{cannot quantize to float32}}
  %0 = quant.quantize %a, %b, %c {dtype = f32, ties = "even"}
  func.return
}

// -----

func.func @range_past_the_type(%a: tensor<2xf32>, %b: tensor<f32>, %c: tensor<i32>) {
  // expected-error @+1 {{[-128, 200] is no range of int8}}
  %0 = quant.quantize %a, %b, %c {dtype = i8, max = 200, ties = "even"}
  func.return
}

// -----

func.func @rounding_not_named(%a: tensor<2xi32>, %b: tensor<f32>, %c: tensor<i32>) {
  // expected-error @+1 {{'arithmetic' is missing}}
  %0 = quant.requantize %a, %b, %c, %b, %c {dtype = i8, ties = "even"}
  func.return
}

// -----

func.func @wide_multiplier(%a: tensor<2xi32>) {
  // expected-error @+1 {{has more than 31 bits}}
  %0 = quant.fixed_point_multiply %a {multiplier = 4294967296, shift = 0, ties = "up"}
  func.return
}

// -----

func.func @large_shift(%a: tensor<2xi32>) {
  // expected-error @+1 {{the shift 32 is more than 31}}
  %0 = quant.fixed_point_multiply %a {multiplier = 1, shift = 32, ties = "up"}
  func.return
}

// -----

func.func @short_table(%a: tensor<2xi8>, %b: tensor<255xi8>) {
  // expected-error @+1 {{the table must have shape [256]}}
  %0 = quant.lookup %a, %b
  func.return
}

// -----

func.func @integer_range(%a: tensor<2xi32>) {
  // expected-error @+1 {{both ends of the range must be float32}}
  %0 = quant.range_scale %a, %a {steps = 255}
  func.return
}

// -----

func.func @no_steps(%a: tensor<2xf32>) {
  // expected-error @+1 {{the number of steps must be positive}}
  %0 = quant.range_scale %a, %a {steps = 0}
  func.return
}

// -----

func.func @float_accumulator(%a: tensor<1x2x4x4xui8>, %b: tensor<3x2x3x3xi8>, %c: tensor<i32>) {
  // expected-error @+1 {{cannot accumulate in float32}}
  %0 = quant.qconv %a, %b, %c {dtype = f32}
  func.return
}

// -----

func.func @narrow_bias(%a: tensor<1x2x4x4xui8>, %b: tensor<3x2x3x3xi8>, %c: tensor<i32>, %d: tensor<3xi8>) {
  // expected-error @+1 {{the bias must be int32}}
  %0 = quant.qconv %a, %b, %c, %d
  func.return
}

// -----

func.func @zero_point_for_outputs(%a: tensor<1x2x4x4xui8>, %b: tensor<3x2x3x3xi8>, %c: tensor<3xi32>) {
  // expected-error @+1 {{the zero point must have shape [] or [2]}}
  %0 = quant.qconv %a, %b, %c
  func.return
}

// -----

func.func @mean_of_int32(%a: tensor<2xi32>, %b: tensor<f32>, %c: tensor<i32>) {
  // expected-error @+1 {{the input must have 8 or 16 bits}}
  %0 = quant.qmean %a, %b, %c, %b, %c {dtype = i8, axes = [0], arithmetic = "float32", ties = "even"}
  func.return
}

// -----

func.func @unsigned_attention(%a: tensor<1x2x4xui8>, %b: tensor<1xf32>) {
  // expected-error @+1 {{query, key and value must be int8}}
  %0 = quant.qattention %a, %a, %a, %b {heads = 1}
  func.return
}

// -----

func.func @one_scale_for_two_heads(%a: tensor<1x2x4xi8>, %b: tensor<1xf32>) {
  // expected-error @+1 {{the scale must be float32[2]}}
  %0 = quant.qattention %a, %a, %a, %b {heads = 2}
  func.return
}

// -----

func.func @too_many_keys(%a: tensor<1x70000x4xi8>, %b: tensor<1xf32>) {
  // expected-error @+1 {{takes at most 65536 keys}}
  %0 = quant.qattention %a, %a, %a, %b {heads = 1}
  func.return
}

// -----

func.func @empty_table(%a: tensor<0xf32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{the table needs a last axis that is not empty}}
  %0 = cpu.gather %a, %b
  func.return
}
