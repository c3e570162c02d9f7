// Layer and RMS normalisation. A row is read from memory once, and stays in the cache for the
// passes that follow, so the variance can be summed about the true mean.
#include "kernels/nn/layer_norm.h"

#include "kernels/nn/rows.h"

namespace mapdev::kernels {
namespace {

using namespace nn;

// The gradients of the parameters are summed over at most this many bands of rows, each into a
// buffer of its own, and then over the bands in order.
constexpr int64_t kMostBands = 64;
constexpr int64_t kFewestRowsInBand = 4;

template <class T>
struct RowMoments {
  T mean, rstd;
};

template <class T>
[[gnu::flatten]] RowMoments<T> normalize_row(T* out, const T* x, const T* weight, const T* bias,
                                             int64_t length, bool centred, T eps) {
  using V = Vec<T>;
  const T mean = centred ? mean_of(x, length) : 0;
  const auto deviation = [=](int64_t i, int64_t count) {
    return V::load(x + i, count, mean) - mean;
  };
  const V squares = sum_vecs<T>(length, [=](int64_t i, int64_t count) {
    const V d = deviation(i, count);
    return d * d;
  });
  const T rstd = 1 / std::sqrt(sum_lanes(squares) / length + eps);
  for_each_vec<T>(length, [=](int64_t i, int64_t count) {
    fma(deviation(i, count) * rstd, V::load(weight + i, count), V::load(bias + i, count))
        .store(out + i, count);
  });
  return {mean, rstd};
}

template <class T>
void layer_norm(const LayerNorm& args, Operands operands) {
  const int64_t length = args.length;
  const Flat outs(operands[0]), means(operands[1]), rstds(operands[2]), inputs(operands[3]);
  const Input<T> weight(operands[4], length, 1), bias(operands[5], length);
  const bool centred = bool(operands[1]);

  parallel_for(rstds.size(), rows_per_block(length), [&](int64_t begin, int64_t end) {
    const int64_t rows = end - begin;
    const Input<T> x(inputs, begin * length, rows * length);
    const Output<T> out(outs, begin * length, rows * length);
    const Output<T> mean(means, begin, rows), rstd(rstds, begin, rows);
    for (int64_t row = 0; row < rows; ++row) {
      const RowMoments<T> moments = normalize_row<T>(out + row * length, x + row * length, weight,
                                                     bias, length, centred, args.eps);
      mean[row] = moments.mean;
      rstd[row] = moments.rstd;
    }
  });
}

template <class T>
struct RowGradient {
  const T *dy, *x;
  int64_t length;
  T mean, rstd;

  Vec<T> normalized(int64_t i, int64_t count) const {
    return (Vec<T>::load(x + i, count, mean) - mean) * rstd;
  }
};

// With g = dy * weight and n the normalised input: dx = rstd * (g - mean(g) - n * mean(g * n)).
template <class T>
[[gnu::flatten]] void write_input_gradient(const RowGradient<T> row, T* dx, const T* weight,
                                           bool centred) {
  using V = Vec<T>;
  const auto scaled = [&](int64_t i, int64_t count) {
    return V::load(row.dy + i, count) * V::load(weight + i, count);
  };
  const Sums<T> sums = sum_lanes(sum_vecs<T>(row.length, [&](int64_t i, int64_t count) {
    const V g = scaled(i, count);
    return Sums<V>{g, g * row.normalized(i, count)};
  }));
  const V offset = centred ? sums.plain / row.length : 0, slope = -sums.weighted / row.length;
  for_each_vec<T>(row.length, [&](int64_t i, int64_t count) {
    const V projected = fma(row.normalized(i, count), slope, scaled(i, count) - offset);
    (projected * row.rstd).store(dx + i, count);
  });
}

// Both buffers are padded to whole registers.
template <class T>
[[gnu::flatten]] void add_parameter_gradients(const RowGradient<T> row, T* d_weight, T* d_bias) {
  using V = Vec<T>;
  for_each_vec<T>(row.length, [&](int64_t i, int64_t count) {
    const V dy = V::load(row.dy + i, count);
    fma(dy, row.normalized(i, count), V::load(d_weight + i)).store(d_weight + i);
    (dy + V::load(d_bias + i)).store(d_bias + i);
  });
}

// Leaves the sum of all bands in the first.
template <class T>
void add_bands(T* bands, int64_t count, int64_t width) {
  parallel_for(width, std::max(grain_for(count), kTile), [=](int64_t begin, int64_t end) {
    for (int64_t band = 1; band < count; ++band) {
      for (int64_t i = begin; i < end; ++i) bands[i] += bands[band * width + i];
    }
  });
}

template <class T>
void layer_norm_backward(int64_t length, Operands operands) {
  const Flat grad_inputs(operands[0]), grad_outputs(operands[3]), inputs(operands[4]);
  const int64_t rows = operands[6].numel(), block = rows_per_block(length);
  const Input<T> mean(operands[5], rows), rstd(operands[6], rows), weight(operands[7], length, 1);
  const bool centred = bool(operands[5]), for_input = bool(operands[0]);
  const bool for_parameters = operands[1] || operands[2];

  const int64_t band = std::max({grain_for(length), ceil_div(rows, kMostBands), kFewestRowsInBand});
  const int64_t bands = std::max<int64_t>(ceil_div(rows, band), 1);
  const int64_t padded = for_parameters ? round_up(length, Vec<T>::kLanes) : 0;
  const Scratch<T> partial(bands * 2 * padded);

  parallel_for_each(bands, [&](int64_t index) {
    T *d_weight = partial + index * 2 * padded, *d_bias = d_weight + padded;
    std::fill_n(d_weight, 2 * padded, T(0));
    const int64_t end = std::min(rows, (index + 1) * band);
    for (int64_t first = index * band; first < end; first += block) {
      const int64_t count = std::min(block, end - first) * length;
      const Input<T> dy(grad_outputs, first * length, count), x(inputs, first * length, count);
      const Output<T> dx(grad_inputs, first * length, count);
      for (int64_t i = 0, r = first; i < count; i += length, ++r) {
        const RowGradient<T> row{dy + i, x + i, length, mean[r], rstd[r]};
        if (for_input) write_input_gradient<T>(row, dx + i, weight, centred);
        if (for_parameters) add_parameter_gradients(row, d_weight, d_bias);
      }
    }
  });
  add_bands(partial.data(), bands, 2 * padded);
  store_all(operands[1], partial.data());
  store_all(operands[2], partial + padded);
}

}  // namespace

void run(const LayerNorm& args, Operands operands) {
  dispatch_floating(operands[3].dtype, [&]<class T> { layer_norm<T>(args, operands); });
}

void run(const LayerNormBackward& args, Operands operands) {
  dispatch_floating(operands[4].dtype,
                    [&]<class T> { layer_norm_backward<T>(args.length, operands); });
}

}  // namespace mapdev::kernels
