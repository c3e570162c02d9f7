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

// A row, and as much of its statistics as is known.
template <class T>
struct NormRow {
  const T* x;
  int64_t length;
  T mean, rstd;

  Vec<T> deviation(int64_t i, int64_t count) const {
    return Vec<T>::load(x + i, count, mean) - mean;
  }
  Vec<T> normalized(int64_t i, int64_t count) const { return deviation(i, count) * rstd; }
};

template <class T>
[[gnu::flatten]] T variance_of(const NormRow<T> row) {
  const Vec<T> squares = sum_vecs<T>(row.length, [&](int64_t i, int64_t count) {
    const Vec<T> deviation = row.deviation(i, count);
    return deviation * deviation;
  });
  return sum_lanes(squares) / row.length;
}

template <class T>
[[gnu::flatten]] void write_normalized(const NormRow<T> row, T* out, const T* weight,
                                       const T* bias) {
  using V = Vec<T>;
  for_each_vec<T>(row.length, [&](int64_t i, int64_t count) {
    fma(row.normalized(i, count), V::load(weight + i, count), V::load(bias + i, count))
        .store(out + i, count);
  });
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
    // Each pass waits for the last, so a loop for each lets the processor overlap the rows.
    for (int64_t r = 0; r < rows; ++r) mean[r] = centred ? mean_of(x + r * length, length) : 0;
    for (int64_t r = 0; r < rows; ++r) {
      rstd[r] = 1 / std::sqrt(variance_of<T>({x + r * length, length, mean[r]}) + T(args.eps));
    }
    for (int64_t r = 0; r < rows; ++r) {
      write_normalized<T>({x + r * length, length, mean[r], rstd[r]}, out + r * length, weight,
                          bias);
    }
  });
}

// Returns the sums of g = dy * weight and of g * n, where n is the normalised input. On the way it
// adds to the gradients of the parameters, whose buffers are padded to whole registers.
template <class T>
[[gnu::flatten]] Sums<T> sum_row_gradient(const NormRow<T> row, const T* dy, const T* weight,
                                          T* d_weight, T* d_bias) {
  using V = Vec<T>;
  return sum_lanes(sum_vecs<T>(row.length, [&](int64_t i, int64_t count) {
    const V plain = V::load(dy + i, count), weighted = plain * row.normalized(i, count);
    (V::load(d_weight + i) + weighted).store(d_weight + i);
    (V::load(d_bias + i) + plain).store(d_bias + i);
    const V scale = V::load(weight + i, count);
    return Sums<V>{plain * scale, weighted * scale};
  }));
}

// dx = rstd * (g - mean(g) - n * mean(g * n)).
template <class T>
[[gnu::flatten]] void write_input_gradient(const NormRow<T> row, const T* dy, const T* weight,
                                           Sums<T> sums, T* dx) {
  using V = Vec<T>;
  const V offset = sums.plain / row.length, slope = -sums.weighted / row.length;
  for_each_vec<T>(row.length, [&](int64_t i, int64_t count) {
    const V g = V::load(dy + i, count) * V::load(weight + i, count);
    (fma(row.normalized(i, count), slope, g - offset) * row.rstd).store(dx + i, count);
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

  const int64_t band = std::max({grain_for(length), ceil_div(rows, kMostBands), kFewestRowsInBand});
  const int64_t bands = std::max<int64_t>(ceil_div(rows, band), 1);
  const int64_t padded = round_up(length, Vec<T>::kLanes);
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
        const NormRow<T> row{x + i, length, mean[r], rstd[r]};
        Sums<T> sums = sum_row_gradient<T>(row, dy + i, weight, d_weight, d_bias);
        if (!centred) sums.plain = 0;
        if (for_input) write_input_gradient<T>(row, dy + i, weight, sums, dx + i);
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
