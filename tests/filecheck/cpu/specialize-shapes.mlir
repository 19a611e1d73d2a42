// RUN: quantir-opt %s -p 'specialize-shapes{sizes="batch:4"}' | filecheck %s
// RUN: not quantir-opt %s -p 'specialize-shapes{sizes="bach:4"}' 2>&1 | filecheck %s --check-prefix=MISSPELLED

// CHECK: func.func @main(%x: tensor<4x3x2xf32>) -> tensor<12x2xf32>
// CHECK-NEXT: nn.reshape %x {shape = [12, 2]} : tensor<12x2xf32>
// MISSPELLED: the model has no dimension 'bach'; did you mean 'batch'?
func.func @main(%x: tensor<?x3x2xf32, #nn.dims<[batch, 3, 2]>>) -> tensor<?x2xf32, #nn.dims<["3 * batch", 2]>> {
  %0 = nn.reshape %x {shape = ["3 * batch", 2]}
  func.return %0 : tensor<?x2xf32, #nn.dims<["3 * batch", 2]>>
}
