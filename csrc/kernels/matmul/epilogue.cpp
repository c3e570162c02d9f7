#include "kernels/matmul/epilogue.h"

#include <functional>

#include "kernels/engine/tile.h"
#include "kernels/pointwise/activation.h"
#include "kernels/pointwise/rectifier.h"

namespace mapdev::kernels {
namespace {

using V = Vec<float>;

struct Row {
  float* out;
  const float *scale, *shift, *residual;  // Null if absent.
};

template <class Functor>
[[gnu::flatten]] void finish_row(const Row row, int64_t width) {
  for_each_vec<float>(width, [&](int64_t j, auto count) {
    V x = V::load(row.out + j, count);
    if (row.scale) x *= V::load(row.scale + j, count);
    if (row.shift) x += V::load(row.shift + j, count);
    if (row.residual) x += V::load(row.residual + j, count);
    Functor()(x).store(row.out + j, count);
  });
}

}  // namespace

void Epilogue::apply(int64_t top, int64_t left, int64_t height, int64_t width) const {
  static constexpr std::array kByActivation{finish_row<std::identity>, finish_row<Relu>,
                                            finish_row<Gelu>, finish_row<GeluTanh>,
                                            finish_row<Silu>};
  Tile<float> tiles[4];
  for (int64_t j = left; j < left + width; j += kTile) {
    const int64_t count = std::min(kTile, left + width - j);
    const auto read = [&](const Matrix& matrix, int64_t i, float* tile) {
      return matrix.bytes ? matrix.block(i, j, 1, count).read(tile, 0) : nullptr;
    };
    Row row{.scale = read(scale, 0, tiles[0]), .shift = read(shift, 0, tiles[1])};
    for (int64_t i = top; i < top + height; ++i) {
      row.out = const_cast<float*>(read(out, i, tiles[2]));
      row.residual = read(residual, i, tiles[3]);
      kByActivation[static_cast<int>(activation)](row, count);
      if (row.out == tiles[2].data()) out.block(i, j, 1, count).store(row.out, 0);
    }
  }
}

}  // namespace mapdev::kernels
