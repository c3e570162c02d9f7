// A convolution's filters and bias as matrices, and the last step of a filter gradient.
#pragma once

#include "abi/launch.h"
#include "kernels/conv/convolution.h"
#include "kernels/engine/parallel.h"
#include "kernels/engine/tile.h"
#include "kernels/image/image.h"
#include "kernels/matmul/epilogue.h"

namespace mapdev::kernels {

// A row for each output channel of one group.
inline Matrix filters_of(const Operand& filters, int64_t group) {
  return Matrix::of(filters, {group});
}

// The bias of some channels, in each of `rows` rows. It has no bytes if there is no bias.
inline Matrix bias_of(const Operand& bias, Range channels, int64_t rows) {
  if (!bias) return {};
  const Matrix all = Matrix::of(bias).expanded(rows, bias.size(0));
  return all.block(0, channels.begin, rows, channels.size());
}

// Names a copy that depends on the order of the filters' taps.
inline Packing packing_of(const Convolution& args, const Matrix& filters, Arrangement arrangement,
                          size_t bytes) {
  Packing packing = filters.packing(arrangement, args.channels_last, bytes);
  for (size_t i = packing.key.size() - kAxes; const Slide& slide : args.window) {
    packing.key[i++] = slide.dilation < 0 ? -slide.taps : slide.taps;
  }
  return packing;
}

// Applies an epilogue to a part of its output, which is dense and channels-last.
inline void finish_pixels(const Epilogue* epilogue, const Image& part) {
  if (!epilogue) return;
  const int64_t channels = epilogue->out.columns;
  for (int64_t row = 0; row < part.size[1]; ++row) {
    const int64_t offset = (part.at(0, 0, {0, row, 0}) - epilogue->out.bytes) / part.item_size;
    epilogue->apply(offset / channels, offset % channels, part.size[2], part.channels);
  }
}

// Writes the sum of `shares` consecutive partial gradients to a contiguous `gradient`.
template <class T>
void add_shares(const Operand& gradient, T* partials, int64_t shares) {
  const int64_t size = gradient.numel();
  parallel_for(size, std::max(kTile, grain_for(shares)), [&](int64_t begin, int64_t end) {
    T* const total = partials + begin;
    const int64_t count = end - begin;
    for (int64_t share = 1; share < shares; ++share) {
      const T* const part = total + share * size;
      for (int64_t i = 0; i < count; ++i) total[i] += part[i];
    }
    store(gradient.bytes + begin * gradient.item_size, gradient.dtype, 1, count, total);
  });
}

}  // namespace mapdev::kernels
