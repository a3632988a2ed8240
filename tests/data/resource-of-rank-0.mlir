// IREE 3.14.0 crashes on this.
func.func @main(%a: tensor<f32>) -> tensor<i1> {
  %0 = arith.constant dense_resource<blob0> : tensor<f32>
  %1 = arith.cmpf olt, %a, %0 : tensor<f32>
  return %1 : tensor<i1>
}
{-# dialect_resources: { builtin: { blob0: "0x040000000000803F" } } #-}
