// Nothing writes the input, so each product is a NaN that hides the others.
// The filter goes through LDS, where a wide load also takes the gaps between its rows, and discards them.
func.func @main(%filter: tensor<3x3xf32>) -> tensor<2xf32> {
  %empty = tensor.empty() : tensor<3x4xf16>
  %input = util.optimization_barrier %empty : tensor<3x4xf16>
  %wide = arith.extf %input : tensor<3x4xf16> to tensor<3x4xf32>
  %narrow = arith.truncf %filter : tensor<3x3xf32> to tensor<3x3xf16>
  %kept = util.optimization_barrier %narrow : tensor<3x3xf16>
  %weights = arith.extf %kept : tensor<3x3xf16> to tensor<3x3xf32>
  %zeros = arith.constant dense<0.0> : tensor<2xf32>
  %sums = linalg.generic {
    indexing_maps = [affine_map<(w, h, k) -> (h, w + k)>, affine_map<(w, h, k) -> (h, k)>, affine_map<(w, h, k) -> (w)>],
    iterator_types = ["parallel", "reduction", "reduction"]
  } ins(%wide, %weights : tensor<3x4xf32>, tensor<3x3xf32>) outs(%zeros : tensor<2xf32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %product = arith.mulf %x, %y : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<2xf32>
  return %sums : tensor<2xf32>
}
