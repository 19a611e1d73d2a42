// RUN: quantir-opt %s --split-input-file --verify-diagnostics

// What every op checks.

func.func @too_few_operands(%a: tensor<2xf32>) {
  // expected-error @+1 {{takes 2 operands, but got 1}}
  %0 = nn.add %a
  func.return
}

// -----

func.func @used_before_defined(%a: tensor<2xf32>) {
  // expected-error @+1 {{%later is used before it is defined}}
  %0 = nn.add %a, %later
  func.return
}

// -----

func.func @used_before_defined_generic(%a: tensor<2xf32>) {
  // expected-error @+1 {{an operand is used before it is defined}}
  %0 = "nn.relu"(%0) : (tensor<2xf32>) -> tensor<2xf32>
  func.return
}

// -----

func.func @unknown_op(%a: tensor<2xf32>) {
  // expected-error @+1 {{unknown op 'nn.rellu'; did you mean 'nn.relu'}}
  %0 = nn.rellu %a
  func.return
}

// -----

func.func @unknown_parameter(%a: tensor<2xf32>) {
  // expected-error @+1 {{there is no parameter 'axes'; did you mean 'axis'?}}
  %0 = nn.softmax %a {axes = 0}
  func.return
}

// -----

func.func @unknown_property(%a: tensor<2xf32>) {
  // expected-error @+1 {{there is no parameter 'axis'}}
  %0 = "nn.relu"(%a) <{axis = 0}> : (tensor<2xf32>) -> tensor<2xf32>
  func.return
}

// -----

func.func @missing_parameter(%a: tensor<2xf32>) {
  // expected-error @+1 {{'axis' is missing}}
  %0 = nn.softmax %a
  func.return
}

// -----

func.func @mistyped_property(%a: tensor<2xf32>) {
  // expected-error @+1 {{'axis' must be an integer}}
  %0 = "nn.softmax"(%a) <{axis = "0"}> : (tensor<2xf32>) -> tensor<2xf32>
  func.return
}

// -----

func.func @unknown_choice(%a: tensor<2xf32>) {
  // expected-error @+1 {{'ties' is 'odd', but must be one of even, away}}
  %0 = nn.round %a {ties = "odd"}
  func.return
}

// -----

func.func @wrong_result(%a: tensor<2xf32>) {
  // expected-error @+1 {{the result is declared float32[3], but is float32[2]}}
  %0 = nn.relu %a : tensor<3xf32>
  func.return
}

// -----

func.func @two_results(%a: tensor<2xf32>) {
  // expected-error @+1 {{must have one result and no region}}
  %0 = "nn.relu"(%a) ({}) : (tensor<2xf32>) -> tensor<2xf32>
  func.return
}

// -----

func.func @no_tensor(%a: tensor<2xf32>) {
  // expected-error @+1 {{expected a tensor of known rank, but got f32}}
  %0 = nn.relu %a : f32
  func.return
}

// -----

func.func @unsupported_element(%a: tensor<2xf32>) {
  // expected-error @+1 {{element type bf16 is not supported}}
  %0 = nn.relu %a : tensor<2xbf16>
  func.return
}

// -----

func.func @contradicting_names(%a: tensor<2xf32>) {
  // expected-error @+1 {{contradict its shape}}
  %0 = nn.relu %a : tensor<2xf32, #nn.dims<[n]>>
  func.return
}

// -----

func.func @bad_dimension(%a: tensor<2xf32>) {
  // expected-error @+1 {{'n ** 2' is no dimension}}
  %0 = nn.reshape %a {shape = ["n ** 2"]}
  func.return
}

// -----

func.func @negative_size() {
  // expected-error @+1 {{shape [-2] has a negative size}}
  %0 = nn.iota {shape = [-2]}
  func.return
}

// -----

func.func @too_many_axes() {
  // expected-error @+1 {{rank 17 is past the limit of 16}}
  %0 = nn.iota {shape = [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]}
  func.return
}

// -----

func.func @too_many_elements() {
  // expected-error @+1 {{is past the limit of 8,589,934,592 elements}}
  %0 = nn.iota {shape = [100000, 100000]}
  func.return
}

// -----

func.func @constant_of_other_shape() {
  // expected-error @+1 {{it has shape [2], but type int32[3]}}
  %0 = nn.constant dense<[1, 2]> : tensor<3xi32>
  func.return
}

// -----

func.func @constant_of_dynamic_shape() {
  // expected-error @+1 {{its shape must be static}}
  %0 = nn.constant dense<1> : tensor<?xi32>
  func.return
}

// -----

func.func @ragged_constant() {
  // expected-error @+1 {{its rows differ in length}}
  %0 = nn.constant dense<[[1], [1, 2]]> : tensor<2xi32>
  func.return
}

// -----

func.func @fraction_for_an_integer() {
  // expected-error @+1 {{1.5 is no integer}}
  %0 = nn.constant dense<1.5> : tensor<i32>
  func.return
}

// -----

func.func @too_few_bytes() {
  // expected-error @+1 {{bad constant}}
  %0 = nn.constant dense<"0x010203"> : tensor<4xi8>
  func.return
}

// -----

func.func @elided_constant() {
  // expected-error @+1 {{this constant's data was elided}}
  %0 = nn.constant elided : tensor<4xi8>
  func.return
}

// -----

func.func @constant_without_data() {
  // expected-error @+1 {{'data' must be an #nn.data attribute}}
  %0 = "nn.constant"() : () -> tensor<4xi8>
  func.return
}
