// The rounding follows the CPU's step by step, because a last bit can decide a whole code.
#include "kernels/quantized/fake_quantize.h"

#include "kernels/engine/flat.h"
#include "kernels/engine/pointwise.h"

namespace mapdev::kernels {
namespace {

template <class T>
T element(const Flat& flat, int64_t index = 0) {
  T value;
  flat.load(index, 1, &value);
  return value;
}

// Runs a functor on the pointwise engine. The compute type as the dtype leaves inputs unrounded.
template <class Functor, class... Types>
void apply(Operands operands, Grid grid, Scalar last_field = {}) {
  const PointwiseArgs args{compute_type(operands[0].dtype),
                           {Scalar::of(grid.min), Scalar::of(grid.max), last_field}};
  pointwise<Functor, Types...>({.operands = operands, .args = std::as_bytes(std::span(&args, 1))});
}

// The CPU takes these two steps in float even for a double tensor.

template <class T>
Vec<T> inverse(Vec<T> scale) {
  if constexpr (std::same_as<T, float>) return 1 / scale;
  return map([](float lane) { return 1 / lane; }, scale);
}

template <class T>
Vec<T> round_in_float(Vec<T> x) {
  if constexpr (std::same_as<T, float>) return round(x);
  return map([](float lane) { return std::nearbyint(lane); }, x);
}

// A NaN gets the lowest code.
template <class V>
V clamp_code(V code, double min, double max) {
  return where(code >= min, where(code > max, max, code), min);
}

struct RoundToGrid {
  double min, max;
  bool is_zero_fractional;

  template <class V>
  std::array<V, 2> operator()(V x, V scale, V zero) const {
    const V steps = x * inverse(scale);
    const V code = is_zero_fractional ? round_in_float(steps + zero) : round(steps) + zero;
    const V clamped = clamp_code(code, min, max);
    return {(clamped - zero) * scale, where(clamped == code, 1, 0)};
  }
};

struct PassThrough {
  template <class V>
  std::array<V, 2> operator()(V x) const {
    return {x, 1};
  }
};

struct GridGradients {
  double min, max, factor;

  template <class V>
  std::array<V, 3> operator()(V grad, V x, V scale, V zero) const {
    const V per_unit = 1 / scale, code = round(x * per_unit + zero);
    const V clamped = clamp_code(code, min, max), steps = clamped - zero;
    const auto is_inside = clamped == code;
    return {grad * where(is_inside, 1, 0),
            where(is_inside, grad * (steps * scale - x) * per_unit, grad * steps) * factor,
            where(is_inside, 0, -grad * scale * factor)};
  }
};

void check_zero_points(const Flat& zero_points, Grid grid) {
  for (int64_t i = 0; i < zero_points.size(); ++i) {
    const auto zero = element<int64_t>(zero_points, i);
    if (zero >= grid.min && zero <= grid.max) continue;
    throw std::invalid_argument("`zero_point` must be between `quant_min` and `quant_max`, but " +
                                std::to_string(zero) + " is outside [" + std::to_string(grid.min) +
                                ", " + std::to_string(grid.max) + "]");
  }
}

struct Affine {
  float scale, zero_point;
};

// The finest grid that covers [low, high] and has a code for 0.
Affine fit_grid(float low, float high, Grid grid, bool is_symmetric) {
  // Scales are kept out of half precision's subnormal range.
  constexpr float kLeastScale = 6.1e-5f;
  const int64_t steps = grid.max - grid.min;
  const bool is_centred = is_symmetric && low < 0 && high > 0;
  if (is_centred) {
    const int64_t above = steps / 2, below = -above - 1;
    const double step = std::max(low / below, high / above);
    low = step * below;
    high = step * above;
  }
  low = std::min(low, 0.f);
  high = std::max(high, 0.f);

  float scale = (static_cast<double>(high) - low) / steps;
  if (std::isinf(1 / scale)) scale = 0.1f;
  // Either end gives the zero point. The CPU takes the one with the smaller terms.
  const double down = -low / double{scale}, up = high / double{scale};
  const bool from_low = std::abs(grid.min) + down < std::abs(grid.max) + up;
  const double zero = is_centred ? (grid.min + grid.max) / 2.0
                      : from_low ? grid.min + down
                                 : grid.max - up;
  // A scale that is raised stretches the range around 0, so the zero point stays where it is.
  return {std::max(scale, kLeastScale),
          static_cast<float>(std::fmin(std::fmax(std::nearbyint(zero), grid.min), grid.max))};
}

}  // namespace

void run(const FakeQuantize& args, Operands operands) {
  const Operand &zero_point = operands[4], &enabled = operands[5];
  if (enabled && element<double>(Flat(enabled)) < 1) {
    return apply<PassThrough, float, double>(operands.first(3), args.grid);
  }
  const bool is_fractional = compute_type(zero_point.dtype) == DType::Float;
  if (args.checks_zero_point && !is_fractional) check_zero_points(Flat(zero_point), args.grid);
  apply<RoundToGrid, float, double>(operands.first(5), args.grid, Scalar::of(is_fractional));
}

void run(const FakeQuantizeBackward& args, Operands operands) {
  apply<GridGradients, float>(operands, args.grid, {args.grad_factor});
}

void run(const Observe& args, Operands operands) {
  const Flat lows(operands[0]), highs(operands[1]), scales(operands[2]), zero_points(operands[3]);
  const Flat batch_lows(operands[4]), batch_highs(operands[5]);
  const bool moves = element<double>(Flat(operands[6])) >= 1;
  const bool fits = element<double>(Flat(operands[7])) >= 1;
  const auto advance = [&](const Flat& running, const Flat& batch, int64_t channel) {
    const float past = element<float>(running, channel), seen = element<float>(batch, channel);
    if (!moves) return past;
    // An observer starts at infinity.
    const float next = std::isinf(past) ? seen : past + args.averaging_constant * (seen - past);
    running.store(channel, 1, &next);
    return next;
  };
  for (int64_t channel = 0; channel < lows.size(); ++channel) {
    const float low = advance(lows, batch_lows, channel),
                high = advance(highs, batch_highs, channel);
    if (!fits) continue;
    const Affine fitted = fit_grid(low, high, args.grid, args.is_symmetric);
    scales.store(channel, 1, &fitted.scale);
    zero_points.store(channel, 1, &fitted.zero_point);
  }
}

}  // namespace mapdev::kernels
