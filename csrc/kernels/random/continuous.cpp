// Distributions that are a function of uniform numbers in (0, 1).
#include <numbers>

#include "kernels/engine/flat.h"
#include "kernels/engine/math.h"
#include "kernels/random/philox.h"
#include "kernels/random/random.h"

namespace mapdev::kernels {
namespace {

// Box and Muller's method turns two numbers into two. Partners are this far apart whatever the
// width of a register, so that every build draws the same values.
constexpr int64_t kPartnerGap = 16;

// `transform(units, count)` works in place, on whole groups of partners.
template <class T, class Transform>
void fill_transformed(const Operand& out, PhiloxState state, Transform transform) {
  const Flat flat(out, Order::by_stride(out));
  for_each_random_tile(flat.size(), [&](int64_t first, int64_t count) {
    const int64_t padded = round_up(count, 2 * kPartnerGap);
    Tile<T> tile;
    random_units(state, first, padded, tile);
    transform(tile.data(), padded);
    flat.store(first, count, tile.data());
  });
}

template <class T, class Quantile>
void fill_quantiles(const Operand& out, PhiloxState state, Quantile quantile) {
  fill_transformed<T>(out, state, [&](T* units, int64_t count) {
    const Quantile local = quantile;
    for (int64_t i = 0; i < count; i += Vec<T>::kLanes)
      local(Vec<T>::load(units + i)).store(units + i);
  });
}

template <class T>
T rounded(DType dtype, T x) {
  round_to(dtype, 1, &x);
  return x;
}

// The next value that `dtype` holds, from one that it holds, in the direction of `sign`.
template <class T>
T neighbour(DType dtype, T x, T sign) {
  T step = std::abs(std::nextafter(x, sign * kInfinity<T>) - x);
  while (rounded(dtype, x + sign * step) == x) step *= 2;
  return rounded(dtype, x + sign * step);
}

}  // namespace

void run(const Uniform& args, Operands operands) {
  const DType dtype = operands[0].dtype;
  dispatch_floating(dtype, [&]<class T> {
    // Rounding would carry some values out of [from, to), so they stop at the last that are inside.
    const T from = rounded<T>(dtype, args.from), to = rounded<T>(dtype, args.to);
    T low = from < args.from ? neighbour<T>(dtype, from, 1) : from;
    T high = neighbour<T>(dtype, to, -1);
    if (high < low) low = high = from;
    const T start = args.from, width = args.to - args.from;
    fill_quantiles<T>(operands[0], args.state,
                      [=](Vec<T> u) { return minimum(maximum(u * width + start, low), high); });
  });
}

void run(const Normal& args, Operands operands) {
  dispatch_floating(operands[0].dtype, [&]<class T> {
    using V = Vec<T>;
    fill_transformed<T>(operands[0], args.state, [&](T* units, int64_t count) {
      const V mean = args.mean, deviation = args.deviation;
      for (T* group = units; group < units + count; group += 2 * kPartnerGap) {
        for (T* at = group; at < group + kPartnerGap; at += V::kLanes) {
          const V radius = deviation * sqrt(-2 * log(V::load(at)));
          const V angle = 2 * std::numbers::pi * V::load(at + kPartnerGap);
          (radius * cos(angle) + mean).store(at);
          (radius * sin(angle) + mean).store(at + kPartnerGap);
        }
      }
      if (!args.exponentiate) return;
      for (T* at = units; at < units + count; at += V::kLanes) exp(V::load(at)).store(at);
    });
  });
}

void run(const Exponential& args, Operands operands) {
  dispatch_floating(operands[0].dtype, [&]<class T> {
    fill_quantiles<T>(operands[0], args.state, [=](Vec<T> u) { return -log(u) / args.rate; });
  });
}

void run(const Cauchy& args, Operands operands) {
  dispatch_floating(operands[0].dtype, [&]<class T> {
    fill_quantiles<T>(operands[0], args.state, [=](Vec<T> u) {
      return args.median + args.scale * tan(std::numbers::pi * (u - 0.5));
    });
  });
}

void run(const Geometric& args, Operands operands) {
  fill_quantiles<double>(operands[0], args.state, [failure = std::log1p(-args.p)](Vec<double> u) {
    return ceil(log(u) / failure);
  });
}

void run(const RandomizedRelu& args, Operands operands) {
  const Order order = Order::by_stride(operands[0]);
  const Flat out(operands[0], order), slopes(operands[1], order), input(operands[2], order);
  dispatch_floating(out.dtype(), [&]<class T> {
    for_each_random_tile(out.size(), [&](int64_t first, int64_t count) {
      Tile<T> units, tile;
      random_units(args.state, first, count, units);
      const T* const x = input.read(first, count, tile.data());
      T *const slope = units, *const y = tile;
      const T lower = args.lower, width = args.upper - args.lower;
      for (int64_t i = 0; i < count; ++i) slope[i] = x[i] <= 0 ? lower + slope[i] * width : 1;
      // The backward pass multiplies by the slopes as they are stored.
      round_to(slopes.dtype(), count, slope);
      for (int64_t i = 0; i < count; ++i) y[i] = x[i] * slope[i];
      slopes.store(first, count, slope);
      out.store(first, count, y);
    });
  });
}

}  // namespace mapdev::kernels
