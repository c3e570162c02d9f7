// The gradient of an op that copies pixels: each gradient is added where its pixel came from. A
// plane belongs to one thread, so the sums need no atomics and have a fixed order.
#pragma once

#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"
#include "kernels/spatial/image.h"

namespace mapdev::kernels {

// Calls `add(sums, values, image, channels)` for a few channels of each image. `values` holds those
// of `source`, side by side for each pixel. `sums` starts as zeros and ends up in `target`.
template <class T, class Add>
void scatter_planes(const Image& target, const Image& source, Add add) {
  const int64_t most = target.is_channels_last() ? std::min<int64_t>(target.channels, 32) : 1;
  const int64_t blocks = ceil_div(target.channels, most);
  const int64_t target_size = volume(target.size), source_size = volume(source.size);
  const int64_t grain = grain_for((target_size + source_size) * most);
  parallel_for(target.batch * blocks, grain, [&](int64_t begin, int64_t end) {
    const Scratch<T> sums(target_size * most), values(source_size * most);
    for (int64_t index = begin; index < end; ++index) {
      const int64_t image = index / blocks, first = index % blocks * most;
      const Range channels{first, std::min(first + most, target.channels)};
      source.crop(image, channels, source.bounds()).load(values.data(), channels.size());
      std::fill_n(sums.data(), target_size * channels.size(), T(0));
      add(sums.data(), values.data(), image, channels);
      target.crop(image, channels, target.bounds()).store(sums.data(), channels.size());
    }
  });
}

}  // namespace mapdev::kernels
