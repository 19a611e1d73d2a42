// RUN: quantir-opt %s -p quant-lower-requantize --check-numerics | filecheck %s

// CHECK:      quant.fixed_point_multiply {{.*}} {multiplier = 1610612736, shift = -1, ties = "up"}
// CHECK-NEXT: nn.clip {{.*}} {min = -127.0, max = 127.0}
// CHECK:      nn.shift_right
// CHECK-NOT:  quant.qadd
func.func @main(%x: tensor<64xi8>) -> (tensor<64xi8>, tensor<64xi8>, tensor<64xi8>) {
  %one = nn.constant dense<1.0> : tensor<f32>
  %three = nn.constant dense<3.0> : tensor<f32>
  %eight = nn.constant dense<8.0> : tensor<f32>
  %zero = nn.constant dense<0> : tensor<i8>
  %a = quant.requantize %x, %three, %zero, %eight, %zero {dtype = i8, min = -127, arithmetic = "fixed_point", ties = "up"}
  %b = quant.requantize %x, %one, %zero, %eight, %zero {dtype = i8, arithmetic = "fixed_point", ties = "up"}
  %c = quant.qadd %a, %three, %zero, %b, %one, %zero, %eight, %zero {dtype = i8, arithmetic = "fixed_point", ties = "up"}
  func.return %a, %b, %c : tensor<64xi8>, tensor<64xi8>, tensor<64xi8>
}
