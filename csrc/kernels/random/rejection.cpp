// Distributions that take an unknown number of uniform numbers for each sample. The methods are
// exact, and their expected cost has a bound that holds for all parameters.
#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/engine/flat.h"
#include "kernels/engine/math.h"
#include "kernels/random/philox.h"
#include "kernels/random/random.h"

namespace mapdev::kernels {
namespace {

// The numbers that one tile of the output uses up, in order.
class Draws {
 public:
  Draws(PhiloxState state, int64_t first) : state_(state), position_(first * kRoomPerElement) {}

  double uniform() {
    if (used_ == kBatch) {
      random_units(state_, std::exchange(position_, position_ + kBatch), kBatch, units_);
      used_ = 0;
    }
    return units_[used_++];
  }

  // Marsaglia's polar method, which gives two at a time.
  double normal() {
    if (!std::isnan(spare_)) return std::exchange(spare_, kNaN<double>);
    while (true) {
      const double x = 2 * uniform() - 1, y = 2 * uniform() - 1, square = x * x + y * y;
      if (square >= 1) continue;
      const double scale = std::sqrt(-2 * std::log(square) / square);
      spare_ = y * scale;
      return x * scale;
    }
  }

 private:
  static constexpr int64_t kBatch = 256;
  // A sample takes about three numbers, so no tile reaches those of the next.
  static constexpr int64_t kRoomPerElement = 1024;

  const PhiloxState state_;
  int64_t position_, used_ = kBatch;
  double spare_ = kNaN<double>;
  Tile<double> units_;
};

// Fills the first operand with `sample(draws, a, b)`, where a and b come from the next one or two.
template <class Sample>
void fill_samples(PhiloxState state, Operands operands, Sample sample) {
  const Order order = Order::by_stride(operands[0]);
  const Flat out(operands[0], order), firsts(operands[1], order), lasts(operands.back(), order);
  parallel_for(out.size(), kTile, [&](int64_t begin, int64_t end) {
    Tile<double> a, b;
    firsts.load(begin, end - begin, a.data());
    lasts.load(begin, end - begin, b.data());
    Draws draws(state, begin);
    for (int64_t i = 0; i < end - begin; ++i) a[i] = sample(draws, a[i], b[i]);
    out.store(begin, end - begin, a.data());
  });
}

// Marsaglia and Tsang, "A simple method for generating gamma variables", for alpha of at least 1.
double large_gamma(Draws& draws, double alpha) {
  const double d = alpha - 1.0 / 3, c = 1 / std::sqrt(9 * d);
  while (true) {
    const double x = draws.normal(), t = c * x, square = x * x;
    if (t <= -1) continue;
    const double u = draws.uniform();
    // Written in t, and not in (1 + t)^3, so that a large d does not magnify the rounding.
    if (u < 1 - 0.0331 * square * square ||
        std::log(u) < square / 2 + d * (3 * std::log1p(t) - t * (3 + t * (3 + t)))) {
      return d * (1 + t) * (1 + t) * (1 + t);
    }
  }
}

double gamma(Draws& draws, double alpha, bool logarithm) {
  if (!(alpha >= 0)) return kNaN<double>;
  // Gamma(alpha) is Gamma(alpha + 1) times a uniform number to the power 1 / alpha.
  const bool is_small = alpha < 1;
  const double large = large_gamma(draws, alpha + is_small);
  const double shrink = is_small ? std::log(draws.uniform()) / std::abs(alpha) : 0;
  if (logarithm) return std::max(std::log(large) + shrink, std::numeric_limits<double>::lowest());
  return is_small ? large * std::exp(shrink) : large;
}

// Below this mean a count is found by a search, and from it on by rejection.
constexpr double kLargeMean = 10;

// Walks up from zero, whose probability is `first`. That of k + 1 is that of k times `ratio(k)`.
template <class Ratio>
double search_count(Draws& draws, double first, Ratio ratio) {
  // Rounding can leave the total just short of the number drawn, and the walk then starts again.
  while (true) {
    double u = draws.uniform();
    for (double k = 0, mass = first; mass > 0; u -= mass, mass *= ratio(k), ++k) {
      if (u <= mass) return k;
    }
  }
}

// The logarithm of a Poisson probability. Stirling's series lets its large terms cancel on paper.
double log_poisson(double k, double mean) {
  if (k < 16) {
    double factorial = 1;
    for (int factor = 2; factor <= k; ++factor) factorial *= factor;
    return k * std::log(mean) - mean - std::log(factorial);
  }
  const double excess = k - mean, r = 1 / (k * k);
  const double stirling = (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r / 1680))) / k;
  return excess - k * std::log1p(excess / mean) - std::log(2 * std::numbers::pi * k) / 2 - stirling;
}

// Hörmann's transformed rejection with a squeeze. The constants of each hat are from his papers of
// 1993, "The transformed rejection method for generating Poisson random variables" and "The
// generation of binomial random variates".
struct Hat {
  double a, b, centre, squeeze, height, last;

  template <class LogMass>
  double draw(Draws& draws, LogMass log_mass) const {
    while (true) {
      const double u = draws.uniform() - 0.5, v = draws.uniform(), edge = 0.5 - std::abs(u);
      const double k = std::floor((2 * a / edge + b) * u + centre);
      if (k < 0 || k > last) continue;
      if (edge >= 0.07 && v <= squeeze) return k;
      if (std::log(v * height / (a / (edge * edge) + b)) <= log_mass(k)) return k;
    }
  }
};

double poisson(Draws& draws, double rate) {
  if (!(rate >= 0)) {
    throw std::invalid_argument("invalid Poisson rate, expected rate to be non-negative, but got " +
                                std::to_string(rate));
  }
  if (std::isinf(rate)) return rate;
  if (rate < kLargeMean) {
    return search_count(draws, std::exp(-rate), [=](double k) { return rate / (k + 1); });
  }
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const Hat hat{.a = 0.02483 * b - 0.059,
                .b = b,
                .centre = rate + 0.43,
                .squeeze = 0.9277 - 3.6224 / (b - 2),
                .height = 1.1239 + 1.1328 / (b - 3.4),
                .last = kInfinity<double>};
  return hat.draw(draws, [=](double k) { return log_poisson(k, rate); });
}

double binomial(Draws& draws, double n, double p) {
  if (n <= 0 || p <= 0) return 0;
  if (p >= 1) return n;
  if (!std::isfinite(n * p)) return n * p;
  if (p > 0.5) return n - binomial(draws, n, 1 - p);
  const double q = 1 - p;
  if (n * p < kLargeMean) {
    return search_count(draws, std::exp(n * std::log1p(-p)),
                        [=, odds = p / q](double k) { return odds * (n - k) / (k + 1); });
  }
  const double deviation = std::sqrt(n * p * q), b = 1.15 + 2.53 * deviation;
  const Hat hat{.a = 0.0248 * b + 0.01 * p - 0.0873,
                .b = b,
                .centre = n * p + 0.5,
                .squeeze = 0.92 - 4.2 / b,
                .height = (2.83 + 5.1 / b) * deviation,
                .last = n};
  // Successes and failures are two Poisson counts whose sum is given.
  const auto weight = [=](double k) { return log_poisson(k, n * p) + log_poisson(n - k, n * q); };
  return hat.draw(draws, [=](double k) { return weight(k) - weight(std::floor((n + 1) * p)); });
}

// The least that a gamma sample may be, so that its logarithm is finite.
double smallest_normal(DType dtype) {
  if (dtype == DType::Half) return std::numeric_limits<Half>::min();
  if (dtype == DType::Double) return std::numeric_limits<double>::min();
  return std::numeric_limits<float>::min();
}

}  // namespace

void run(const Gamma& args, Operands operands) {
  const double least = args.logarithm ? -kInfinity<double> : smallest_normal(operands[0].dtype);
  fill_samples(args.state, operands, [&](Draws& draws, double alpha, double) {
    return std::max(gamma(draws, alpha, args.logarithm), least);
  });
}

void run(const Poisson& args, Operands operands) {
  fill_samples(args.state, operands,
               [](Draws& draws, double rate, double) { return poisson(draws, rate); });
}

void run(const Binomial& args, Operands operands) { fill_samples(args.state, operands, binomial); }

}  // namespace mapdev::kernels
