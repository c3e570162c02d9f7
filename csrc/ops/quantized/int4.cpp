// CUDA's weights of 4-bit integers, which torchao uses. The tiles are CUDA's, bit for bit, so a
// model that was quantised and saved on a GPU loads here, and the other way round.
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

#include "kernels/quantized/int4.h"
#include "ops/support/front_end.h"

namespace mapdev::ops {

// `weight` is [columns, depth / 2], with the first of two codes in a byte's high half.
Tensor _convert_weight_to_int4pack(const Tensor& weight, int64_t inner_tiles) {
  TORCH_CHECK(weight.dim() == 2 && weight.dtype() == at::kByte,
              "_convert_weight_to_int4pack : expect weight to be a 2D tensor of uint8, but got ",
              weight.dtype(), weight.sizes());
  TORCH_CHECK(inner_tiles == 2 || inner_tiles == 4 || inner_tiles == 8,
              "innerKTiles must be 2, 4 or 8, but got ", inner_tiles);
  TORCH_CHECK(weight.size(1) % (8 * inner_tiles) == 0, "The weight's depth of ", 2 * weight.size(1),
              " must be a multiple of 16 * innerKTiles");
  const int64_t tiles = (weight.size(0) + 7) / 8, deep = weight.size(1) / (8 * inner_tiles);
  const Tensor bytes = at::constant_pad_nd(weight, {0, 0, 0, 8 * tiles - weight.size(0)})
                           .reshape({tiles, 8, deep, inner_tiles / 2, 4, 4})
                           .permute({0, 2, 1, 5, 3, 4});
  const Tensor codes = at::cat({bytes.bitwise_right_shift(4), bytes.bitwise_and(15)}, -1);
  const Tensor packed = codes.slice(-1, 0, 8, 2).add(codes.slice(-1, 1, 8, 2), 16).contiguous();
  return packed.view(at::kInt).view({tiles, deep, 32, inner_tiles / 2});
}

Tensor _weight_int4pack_mm(const Tensor& input, const Tensor& tiles, int64_t group,
                           const Tensor& scales_and_zeros) {
  TORCH_CHECK(input.dim() == 2 && input.dtype() == at::kBFloat16,
              "_weight_int4pack_mm : expect A to be a 2D tensor of bfloat16, but got ",
              input.dtype(), input.sizes());
  const int64_t depth = input.size(1);
  TORCH_CHECK(tiles.dtype() == at::kInt && tiles.dim() == 4 && tiles.size(2) == 32 &&
                  std::has_single_bit(uint64_t(tiles.size(3))) &&
                  tiles.size(1) * tiles.size(3) * 32 == depth,
              "_weight_int4pack_mm : expect B to be a result of _convert_weight_to_int4pack with a "
              "depth of ",
              depth, ", but got ", tiles.dtype(), tiles.sizes());
  TORCH_CHECK((group == 32 || group == 64 || group == 128 || group == 256) && depth % group == 0,
              "qGroupSize must be 32, 64, 128 or 256, and divide the depth, but got ", group);
  const int64_t columns = 8 * tiles.size(0);
  TORCH_CHECK(scales_and_zeros.dtype() == at::kBFloat16 &&
                  scales_and_zeros.sizes().equals({depth / group, columns, 2}),
              "qScaleAndZeros must be bfloat16 of size (", depth / group, ", ", columns,
              ", 2), but got ", scales_and_zeros.dtype(), scales_and_zeros.sizes());
  const Tensor out = allocate({input.size(0), columns}, at::kBFloat16);
  if (input.numel() == 0) return out.zero_();
  launch(kernels::Int4Product{group}, {writes(out), reads(input), reads(tiles.contiguous()),
                                       reads(scales_and_zeros.contiguous())});
  return out;
}

}  // namespace mapdev::ops
