// RUN: quantir-opt %s --split-input-file --verify-diagnostics

func.func @wide_input(%a: tensor<4xi16>) {
  // expected-error @+1 {{the input must be int8 or uint8}}
  %0 = "quant.qsoftmax"(%a) <{dtype = i8, axis = 0, input_scale = 0.5, scale = 0.25, zero_point = 0}> : (tensor<4xi16>) -> tensor<4xi8>
  func.return
}

// -----
func.func @wide_result(%a: tensor<4xi8>) {
  // expected-error @+1 {{the result must be int8 or uint8}}
  %0 = "quant.qsoftmax"(%a) <{dtype = i16, axis = 0, input_scale = 0.5, scale = 0.25, zero_point = 0}> : (tensor<4xi8>) -> tensor<4xi16>
  func.return
}

// -----
func.func @axis_outside(%a: tensor<4xi8>) {
  // expected-error @+1 {{lie in [0, 1)}}
  %0 = "quant.qsoftmax"(%a) <{dtype = i8, axis = 1, input_scale = 0.5, scale = 0.25, zero_point = 0}> : (tensor<4xi8>) -> tensor<4xi8>
  func.return
}

// -----
func.func @zero_scale(%a: tensor<4xi8>) {
  // expected-error @+1 {{scales must be positive and finite}}
  %0 = "quant.qsoftmax"(%a) <{dtype = i8, axis = 0, input_scale = 0.5, scale = 0.0, zero_point = 0}> : (tensor<4xi8>) -> tensor<4xi8>
  func.return
}

// -----
func.func @zero_point_outside(%a: tensor<4xi8>) {
  // expected-error @+1 {{the zero point 128 is no int8}}
  %0 = "quant.qsoftmax"(%a) <{dtype = i8, axis = 0, input_scale = 0.5, scale = 0.25, zero_point = 128}> : (tensor<4xi8>) -> tensor<4xi8>
  func.return
}

// -----
func.func @float_mask(%a: tensor<4xi8>, %b: tensor<4xf32>) {
  // expected-error @+1 {{the mask must be boolean}}
  %0 = "quant.qsoftmax"(%a, %b) <{dtype = i8, axis = 0, input_scale = 0.5, scale = 0.25, zero_point = 0}> : (tensor<4xi8>, tensor<4xf32>) -> tensor<4xi8>
  func.return
}

// -----
func.func @long_mask(%a: tensor<4xi8>, %b: tensor<5xi1>) {
  // expected-error @+1 {{does not broadcast}}
  %0 = "quant.qsoftmax"(%a, %b) <{dtype = i8, axis = 0, input_scale = 0.5, scale = 0.25, zero_point = 0}> : (tensor<4xi8>, tensor<5xi1>) -> tensor<4xi8>
  func.return
}
