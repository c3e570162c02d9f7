#include "kernels/conv/single_values.h"

namespace mapdev::kernels {
namespace {

// Elements in three dimensions.
struct Brick {
  const std::byte* bytes;
  DType dtype;
  Extent strides;
};

template <class Body>
double with_elements(const Brick& brick, Body body) {
  switch (brick.dtype) {
    case DType::Half: return body(reinterpret_cast<const Half*>(brick.bytes));
    case DType::BFloat16: return body(reinterpret_cast<const BFloat16*>(brick.bytes));
    case DType::Float: return body(reinterpret_cast<const float*>(brick.bytes));
    case DType::Double: return body(reinterpret_cast<const double*>(brick.bytes));
    default: unsupported(brick.dtype);
  }
}

// Four sums, since each must wait for its last addition.
template <class A, class B>
double dot(const A* a, int64_t a_step, const B* b, int64_t b_step, int64_t count) {
  double sums[4] = {};
  for (; count >= 4; count -= 4) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i, a += a_step, b += b_step) sums[i] += double(*a) * double(*b);
  }
  for (; count > 0; --count, a += a_step, b += b_step) sums[0] += double(*a) * double(*b);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

double dot(const Brick& a, const Brick& b, const Extent& size) {
  return with_elements(a, [&](const auto* x) {
    return with_elements(b, [&](const auto* y) {
      double sum = 0;
      for (int64_t i = 0; i < size[0]; ++i) {
        for (int64_t j = 0; j < size[1]; ++j) {
          sum += dot(x + i * a.strides[0] + j * a.strides[1], a.strides[2],
                     y + i * b.strides[0] + j * b.strides[1], b.strides[2], size[2]);
        }
      }
      return sum;
    });
  });
}

}  // namespace

double single_output(const Convolution& args, const Image& input, const Matrix& filters,
                     int64_t filter, int64_t image, int64_t row, int64_t column) {
  const Slide &down = args.window[1], &across = args.window[2];
  const Range rows = steps_inside(down.source(row, 0), down.dilation, 3, input.size[1]);
  const Range columns = steps_inside(across.source(column, 0), across.dilation, 3, input.size[2]);
  const Extent first = {0, down.source(row, rows.begin), across.source(column, columns.begin)};
  const int64_t tap = args.channels_last ? input.channels : 1, step = filters.column_stride;
  return dot(
      {input.at(image, 0, first),
       input.dtype,
       {down.dilation * input.stride[1], across.dilation * input.stride[2], input.channel_stride}},
      {filters.at(filter, (3 * rows.begin + columns.begin) * tap),
       filters.dtype,
       {3 * tap * step, tap * step, (args.channels_last ? 1 : 9) * step}},
      {rows.size(), columns.size(), input.channels});
}

double single_gradient(const Convolution& args, const Image& output, const Image& input,
                       int64_t filter, int64_t channel, int tap) {
  const int64_t top = args.window[1].source(0, tap / 3), left = args.window[2].source(0, tap % 3);
  const Range rows = steps_inside(top, 1, output.size[1], input.size[1]);
  const Range columns = steps_inside(left, 1, output.size[2], input.size[2]);
  const auto brick = [](const Image& image, int64_t channel, int64_t row, int64_t column) {
    return Brick{image.at(0, channel, {0, row, column}),
                 image.dtype,
                 {image.batch_stride, image.stride[1], image.stride[2]}};
  };
  return dot(brick(output, filter, rows.begin, columns.begin),
             brick(input, channel, top + rows.begin, left + columns.begin),
             {output.batch, rows.size(), columns.size()});
}

}  // namespace mapdev::kernels
