// RUN: quantir-opt %s --verify-roundtrip | filecheck %s

// Types that are left out are inferred, dynamic ones as expressions.

func.func @main(%x: tensor<?x3x?x8xf32, #nn.dims<[n, 3, h, 8]>> {nn.name = "input:0"}) {
  %w = nn.constant dense<0.5> : tensor<4x3x3x3xf32>
  // CHECK: nn.conv %input_0, %w {strides = [2, 2], padding = [1, 1, 1, 1]} : tensor<?x4x?x4xf32, #nn.dims<[n, 4, "((h + 1) // 2)", 4]>> loc("输入")
  %0 = nn.conv %x, %w {strides = [2, 2], padding = [1, 1, 1, 1], groups = 1} loc("输入")
  // CHECK: nn.reduce %0 {kind = "mean", axes = [2, 3]} : tensor<?x4xf32, #nn.dims<[n, 4]>>
  %1 = nn.reduce %0 {kind = "mean", axes = [2, 3]}
  // CHECK: nn.constant dense<[0xFF800000, 0x7FC00000, -0.0, 1.6777216e+07]> : tensor<4xf32>
  %mask = nn.constant dense<[0xFF800000, 0x7FC00000, -0.0, 16777216.0]> : tensor<4xf32>
  %2 = nn.add %1, %mask
  %scale = nn.constant dense<0.1> : tensor<f32>
  %zero = nn.constant dense<3> : tensor<i32>
  // CHECK: quant.quantize %2, %scale, %zero {dtype = ui8, ties = "even"} : tensor<?x4xui8, #nn.dims<[n, 4]>>
  %3 = quant.quantize %2, %scale, %zero {dtype = ui8, ties = "even"}
  func.return
}
