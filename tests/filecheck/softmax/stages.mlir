// Stage 1 becomes stage 2, and stage 7 becomes stage 8: the same lines must match on both sides.
// RUN: quantir-opt %data/softmax_head/1_float.relay -p canonicalize-softmax --check-numerics | filecheck %s --check-prefix=TWO
// RUN: quantir-opt %data/softmax_head/2_canonical.relay | filecheck %s --check-prefix=TWO
// RUN: quantir-opt %data/softmax_head/7_realized.relay -p quant-fuse-softmax --check-numerics | filecheck %s --check-prefix=EIGHT
// RUN: quantir-opt %data/softmax_head/8_qnn_softmax.relay -p dce | filecheck %s --check-prefix=EIGHT

// TWO: nn.adaptive_pool
// TWO-NEXT: nn.softmax {{.*}} {axis = 1}
// TWO-NEXT: nn.transpose {{.*}} {axes = [0, 2, 3, 1]}
// TWO-NEXT: nn.reshape {{.*}} {shape = [1, 8]}
// TWO-NEXT: func.return

// EIGHT-NOT: nn.softmax
// EIGHT: quant.qsoftmax {{.*}} {dtype = i8, axis = 1, input_scale = 0.00164046 : f32, scale = 0.0012237{{.*}}, zero_point = 0}
// EIGHT-NEXT: nn.transpose
