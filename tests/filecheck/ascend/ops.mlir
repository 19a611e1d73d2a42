// RUN: quantir-opt %s --verify-roundtrip | filecheck %s

// CHECK: quant.trans_quant_param {{.*}}: tensor<3xui64>
func.func @with_offset(%a: tensor<3xf32>, %b: tensor<3xf32>) {
  %0 = "quant.trans_quant_param"(%a, %b) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xui64>
  func.return
}

// CHECK: quant.trans_quant_param {{.*}}: tensor<2x3xi64>
func.func @signed(%a: tensor<2x3xf32>) {
  %0 = "quant.trans_quant_param"(%a) <{round_mode = "nearest"}> : (tensor<2x3xf32>) -> tensor<2x3xi64>
  func.return
}

// CHECK: quant.trans_quant_param {{.*}}: tensor<3xui64>
func.func @broadcast_scale(%a: tensor<1xf32>, %b: tensor<1x3xf32>) {
  %0 = "quant.trans_quant_param"(%a, %b) : (tensor<1xf32>, tensor<1x3xf32>) -> tensor<3xui64>
  func.return
}

// CHECK: quant.trans_quant_param {{.*}}: tensor<1x3xui64>
func.func @broadcast_offset(%a: tensor<1x3xf32>, %b: tensor<1xf32>) {
  %0 = "quant.trans_quant_param"(%a, %b) : (tensor<1x3xf32>, tensor<1xf32>) -> tensor<1x3xui64>
  func.return
}

// CHECK: quant.ascend_matmul {{.*}}: tensor<2x3xf16>
func.func @matmul(%a: tensor<2x4xi8>, %b: tensor<4x3xi8>, %c: tensor<1x3xui64>, %d: tensor<3xi32>) {
  %0 = "quant.ascend_matmul"(%a, %b, %c, %d) <{dtype = f16}> : (tensor<2x4xi8>, tensor<4x3xi8>, tensor<1x3xui64>, tensor<3xi32>) -> tensor<2x3xf16>
  func.return
}

// CHECK: quant.ascend_grouped_matmul {{.*}}: tensor<5x3xi8>
func.func @grouped(%a: tensor<5x4xi8>, %b: tensor<2x4x3xi8>, %c: tensor<2xi64>, %d: tensor<2x1xi64>) {
  %0 = "quant.ascend_grouped_matmul"(%a, %b, %c, %d) <{dtype = i8}> : (tensor<5x4xi8>, tensor<2x4x3xi8>, tensor<2xi64>, tensor<2x1xi64>) -> tensor<5x3xi8>
  func.return
}

// CHECK: quant.ascend_conv {{.*}}: tensor<1x3x4x4xi8>
func.func @conv(%a: tensor<1x2x4x4xi8>, %b: tensor<3x2x1x1xi8>, %c: tensor<3xui64>) {
  %0 = "quant.ascend_conv"(%a, %b, %c) <{dtype = i8}> : (tensor<1x2x4x4xi8>, tensor<3x2x1x1xi8>, tensor<3xui64>) -> tensor<1x3x4x4xi8>
  func.return
}
