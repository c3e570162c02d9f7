#include "kernels/conv/single_values.h"

namespace mapdev::kernels {
namespace {

struct Line {
  const std::byte* bytes;
  DType dtype;
  int64_t stride;
};

template <class Body>
double with_elements(const Line& line, Body body) {
  switch (line.dtype) {
    case DType::Half: return body(reinterpret_cast<const Half*>(line.bytes));
    case DType::BFloat16: return body(reinterpret_cast<const BFloat16*>(line.bytes));
    case DType::Float: return body(reinterpret_cast<const float*>(line.bytes));
    case DType::Double: return body(reinterpret_cast<const double*>(line.bytes));
    default: unsupported(line.dtype);
  }
}

double dot(const Line& a, const Line& b, int64_t count) {
  return with_elements(a, [&](const auto* x) {
    return with_elements(b, [&](const auto* y) {
      double sum = 0;
      for (int64_t i = 0; i < count; ++i) sum += double(x[i * a.stride]) * double(y[i * b.stride]);
      return sum;
    });
  });
}

}  // namespace

double single_output(const Convolution& args, const Image& input, const Matrix& filters,
                     int64_t filter, int64_t image, int64_t row, int64_t column) {
  const int64_t tap_step = args.channels_last ? input.channels : 1;
  const int64_t channel_step = (args.channels_last ? 1 : 9) * filters.column_stride;
  double sum = 0;
  for (int tap = 0; tap < 9; ++tap) {
    const int64_t i = args.window[1].source(row, tap / 3);
    const int64_t j = args.window[2].source(column, tap % 3);
    if (i < 0 || i >= input.size[1] || j < 0 || j >= input.size[2]) continue;
    sum += dot({input.at(image, 0, {0, i, j}), input.dtype, input.channel_stride},
               {filters.at(filter, tap * tap_step), filters.dtype, channel_step}, input.channels);
  }
  return sum;
}

double single_gradient(const Convolution& args, const Image& output, const Image& input,
                       int64_t filter, int64_t channel, int tap) {
  const int64_t top = args.window[1].source(0, tap / 3), left = args.window[2].source(0, tap % 3);
  const Range rows = steps_inside(top, 1, output.size[1], input.size[1]);
  const Range columns = steps_inside(left, 1, output.size[2], input.size[2]);
  double sum = 0;
  for (int64_t image = 0; image < output.batch; ++image) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      sum +=
          dot({output.at(image, filter, {0, row, columns.begin}), output.dtype, output.stride[2]},
              {input.at(image, channel, {0, top + row, left + columns.begin}), input.dtype,
               input.stride[2]},
              columns.size());
    }
  }
  return sum;
}

}  // namespace mapdev::kernels
