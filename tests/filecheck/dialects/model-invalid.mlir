// RUN: quantir-opt %s --split-input-file --verify-diagnostics

// What a model as a whole, and a kernel, must hold.

// expected-error @+1 {{a model holds only functions, each of one block}}
%0 = nn.iota {shape = [2]}

// -----

// expected-error @+1 {{must end with func.return}}
func.func @no_return() {
  %0 = nn.iota {shape = [2]}
}

// -----

// expected-error @+1 {{two inputs have the same name}}
func.func @same_names(%a: tensor<f32> {nn.name = "x"}, %b: tensor<f32> {nn.name = "x"}) {
  func.return
}

// -----

func.func @kernel_arguments(%a: tensor<2xf32>) {
  // expected-error @+1 {{the body's arguments must have the operands' types}}
  %0 = cpu.kernel(%a) {
  ^body(%b: tensor<3xf32>):
    cpu.yield %b : tensor<3xf32>
  }
  func.return
}

// -----

func.func @kernel_without_yield(%a: tensor<2xf32>) {
  // expected-error @+1 {{the body must end by yielding the results}}
  %0 = cpu.kernel(%a) {
  ^body(%b: tensor<2xf32>):
    %1 = nn.relu %b
  }
  func.return
}
