// quantir format 1
// weights: "format_1.31064025e6f3c7ab.weights"
builtin.module {
  func.func @main(%data: tensor<1x1x8x8xf32> {nn.name = "data"}) -> tensor<1x10xf32> {
    %0 = nn.constant dense<0.003921569> : tensor<f32>
    %1 = nn.constant dense<0> : tensor<ui8>
    %2 = quant.quantize %data, %0, %1 {dtype = ui8, ties = "even", reciprocal = true} : tensor<1x1x8x8xui8>
    %3 = nn.constant stored<"0"> : tensor<16x1x3x3xi8> loc("aten___convolution_0"("0"))
    %4 = nn.constant dense<[2342, 3937, -6046, 20818, 536, -16546, 7550, -8892, -7123, 6401, -10532, 6832, -7841, -545, 14944, -25134]> : tensor<16xi32>
    %5 = quant.qconv %2, %3, %1, %4 {padding = [1, 1, 1, 1]} : tensor<1x16x8x8xi32> loc("aten__batch_norm_0"("2"))
    %6 = nn.constant dense<[[[7.088975e-05]], [[6.169188e-05]], [[7.7934594e-05]], [[5.5726458e-05]], [[6.1990315e-05]], [[4.6376976e-05]], [[6.70698e-05]], [[6.5367916e-05]], [[4.28478e-05]], [[4.9754603e-05]], [[6.11917e-05]], [[4.6882164e-05]], [[6.3917534e-05]], [[7.04993e-05]], [[4.6223617e-05]], [[5.1475155e-05]]]> : tensor<16x1x1xf32>
    %7 = nn.constant dense<0> : tensor<i32>
    %8 = nn.constant dense<0.017971596> : tensor<f32>
    %9 = quant.requantize %5, %6, %7, %8, %1 {dtype = ui8, arithmetic = "float32", ties = "even"} : tensor<1x16x8x8xui8> loc("aten__relu_0"("3"))
    %10 = nn.constant stored<"1"> : tensor<16x16x3x3xi8> loc("aten___convolution_1"("4"))
    %11 = nn.constant dense<[-9789, -4640, -10768, 10535, -10382, 4875, 17695, 13280, -4828, -16256, 4251, -18057, -6373, 12294, -13070, -18792]> : tensor<16xi32>
    %12 = quant.qconv %9, %10, %1, %11 {padding = [1, 1, 1, 1]} : tensor<1x16x8x8xi32> loc("aten__batch_norm_1"("6"))
    %13 = nn.constant dense<[[[0.00012566362]], [[0.000101505226]], [[0.00012708323]], [[0.00016300898]], [[0.00013076626]], [[0.00015624976]], [[0.00012563562]], [[0.00010272308]], [[9.747335e-05]], [[0.00012425423]], [[0.00015043408]], [[0.000111371584]], [[0.0001379539]], [[0.00012932775]], [[0.0001083599]], [[0.00011858609]]]> : tensor<16x1x1xf32>
    %14 = nn.constant dense<0.04730559> : tensor<f32>
    %15 = quant.qadd %9, %8, %1, %12, %13, %7, %14, %1 {dtype = ui8, arithmetic = "float32", ties = "even"} : tensor<1x16x8x8xui8> loc("aten__relu_1"("8"))
    %16 = nn.max_pool %15 {strides = [2, 2], kernel = [2, 2]} : tensor<1x16x4x4xui8> loc("aten__max_pool2d_0"("9"))
    %17 = nn.constant stored<"2"> : tensor<32x16x3x3xi8> loc("aten___convolution_2#1"("10"))
    %18 = nn.constant dense<[-1837, 195, 654, 423, -866, -337, -225, 910, -270, -124, -740, 218, -71, 660, -23, 776, -1186, -229, -226, 872, -352, 487, 28, -512, 1219, -553, 7, 132, 484, 437, 493, -1007]> : tensor<32xi32>
    %19 = quant.qconv %16, %17, %1, %18 {padding = [1, 1, 1, 1]} : tensor<1x32x4x4xi32> loc("aten___convolution_2"("11"))
    %20 = nn.constant dense<[[[3.96866e-05]], [[0.00010446324]], [[0.00010163378]], [[0.000102517704]], [[3.738478e-05]], [[0.00011282616]], [[0.00012696594]], [[3.718521e-05]], [[0.00010600321]], [[0.000123303]], [[0.000142731]], [[0.00011456477]], [[0.00016285465]], [[0.00012324334]], [[0.00010860954]], [[0.00022505464]], [[8.877318e-05]], [[0.00016967315]], [[3.963789e-05]], [[0.00010958029]], [[0.000114642586]], [[0.000120209734]], [[0.00018654639]], [[0.00012134475]], [[0.00013002804]], [[3.836177e-05]], [[0.00010103905]], [[9.64506e-05]], [[0.00015873977]], [[0.00012795614]], [[0.00012623816]], [[4.138034e-05]]]> : tensor<32x1x1xf32>
    %21 = nn.constant dense<0.12741423> : tensor<f32>
    %22 = quant.requantize %19, %20, %7, %21, %1 {dtype = ui8, arithmetic = "float32", ties = "even"} : tensor<1x32x4x4xui8> loc("aten__relu_2"("12"))
    %23 = nn.constant stored<"3"> : tensor<10x32x1x1xi8> loc("aten___convolution_3#1"("13"))
    %24 = nn.constant dense<[-32, 362, 307, -184, -476, -202, 237, -74, -182, 306]> : tensor<10xi32>
    %25 = quant.qconv %22, %23, %1, %24 : tensor<1x10x4x4xi32> loc("aten___convolution_3"("14"))
    %26 = nn.constant dense<[[[0.0005506499]], [[0.00042275636]], [[0.000585516]], [[0.0006121189]], [[0.00051869295]], [[0.00053105806]], [[0.00062803813]], [[0.0005635014]], [[0.0006077827]], [[0.0006348754]]]> : tensor<10x1x1xf32>
    %27 = nn.constant dense<0.2989006> : tensor<f32>
    %28 = nn.constant dense<149> : tensor<ui8>
    %29 = quant.requantize %25, %26, %7, %27, %28 {dtype = ui8, arithmetic = "float32", ties = "even"} : tensor<1x10x4x4xui8> loc("aten___convolution_3"("14"))
    %30 = quant.dequantize %29, %27, %28 : tensor<1x10x4x4xf32>
    %31 = nn.adaptive_pool %30 {kind = "avg", size = [1, 1]} : tensor<1x10x1x1xf32> loc("aten__adaptive_avg_pool2d_0"("15"))
    %32 = nn.softmax %31 {axis = 1} : tensor<1x10x1x1xf32>
    %33 = nn.transpose %32 {axes = [0, 2, 3, 1]} : tensor<1x1x1x10xf32> loc("aten__softmax_0"("17"))
    %34 = nn.reshape %33 {shape = [1, 10]} : tensor<1x10xf32> loc("aten__view_1")
    func.return %34 : tensor<1x10xf32>
  }
}
