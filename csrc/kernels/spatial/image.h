// A view of a batch of images, of any dtype and strides, and copies between it and a buffer in
// which each pixel's channels lie side by side.
#pragma once

#include <initializer_list>

#include "abi/launch.h"
#include "kernels/spatial/window.h"

namespace mapdev::kernels {

using Box = std::array<Range, kAxes>;

inline int64_t volume(const Box& box) { return box[0].size() * box[1].size() * box[2].size(); }

struct Image {
  std::byte* bytes;
  DType dtype;
  int item_size;
  int64_t batch = 1, batch_stride = 0;  // Strides are in elements.
  int64_t channels, channel_stride;
  Extent size = {1, 1, 1}, stride = {};

  // The last `dims` dimensions are spatial. The batch dimension may be missing.
  Image(const Operand& operand, int dims);

  int64_t pixels() const { return batch * volume(size); }
  Box bounds() const { return {{{0, size[0]}, {0, size[1]}, {0, size[2]}}}; }
  bool is_channels_last() const { return channels > 1 && channel_stride == 1; }

  std::byte* at(int64_t image, int64_t channel, const Extent& pixel) const {
    const int64_t offset = pixel[0] * stride[0] + pixel[1] * stride[1] + pixel[2] * stride[2];
    return bytes + (image * batch_stride + channel * channel_stride + offset) * item_size;
  }

  Image select(Range some_channels) const;
  Image crop(int64_t image, Range some_channels, const Box& box) const;
  // The same pixels in the same order, in rows that are as long as the strides allow.
  Image with_long_rows() const;

  // `buffer` holds the pixels in order, `pitch` elements apart.
  template <class T>
  void load(T* buffer, int64_t pitch) const;
  template <class T>
  void store(const T* buffer, int64_t pitch) const;
};

// For ops that treat all channels alike. Where the strides of all allow it, each batch becomes one
// image of many channels, so that a batch of grey images fills a register too.
void fold_batch_into_channels(std::initializer_list<Image*> images);

}  // namespace mapdev::kernels
