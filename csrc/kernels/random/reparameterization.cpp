// The gradients behind rsample() for the gamma, beta and Dirichlet distributions. A sample x with
// distribution function F and density f moves with its concentration as -(dF/dalpha) / f.
//
// For Beta(alpha, beta) that is x (1 - x) h, and the functions here find h. They serve the gamma
// distribution too, which is the limit of beta * x as beta grows.
#include "kernels/engine/flat.h"
#include "kernels/engine/math.h"
#include "kernels/engine/parallel.h"
#include "kernels/random/random.h"

namespace mapdev::kernels {
namespace {

using V = Vec<double>;

// A value, and its derivative by alpha.
struct Dual {
  V value, slope = 0;

  friend Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
  friend Dual operator+(Dual a, V b) { return {a.value + b, a.slope}; }
  friend Dual operator*(Dual a, V b) { return {a.value * b, a.slope * b}; }
  friend Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, fma(a.value, b.slope, a.slope * b.value)};
  }
  friend Dual inverse(Dual a) {
    const V value = 1 / a.value;
    return {value, -a.slope * value * value};
  }
};

// digamma(a + b) - digamma(a), without that subtraction, which would lose a small b.
V digamma_step(V a, V b) {
  constexpr int kShifts = 10;
  V sum = 0;
  for (int shift = 0; shift < kShifts; ++shift, a += 1) sum += b / (a * (a + b));
  // From 10 on, digamma(x) is log(x) - 1 / 2x less a series in the Bernoulli numbers.
  const auto series = [](V x) {
    const V r = 1 / (x * x);
    return r *
           polynomial(r, -691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12);
  };
  return sum + log1p(b / a) + b / (2 * a * (a + b)) + (series(a) - series(a + b));
}

struct BetaSample {
  V x, log_x, alpha, beta;

  // The distance from the mean, as a share of it.
  V excess() const { return (x * beta - (1 - x) * alpha) / alpha; }
  // Where the continued fraction would take some sqrt(alpha) terms, and the series is accurate.
  Mask<double> is_central() const { return (alpha >= 100) & (abs(excess()) < 0.4); }

  // h solves x (1 - x) h' + (alpha - (alpha + beta) x) h = constant - log(x). That ties each
  // coefficient of its power series in excess() to the next two, which is stable from the top down.
  V by_series() const {
    constexpr int kTerms = 40;
    const V mean = alpha / (alpha + beta), rest = beta / (alpha + beta), distance = excess();
    V sum = 0, next = 0, after_next = 0;
    for (int n = kTerms; n >= 1; --n) {
      const double of_log = (n % 2 ? 1.0 : -1.0) / n;
      const V coefficient = (of_log + rest * (n + 1) * after_next + (rest - mean) * n * next) /
                            (alpha + mean * (n - 1));
      sum = fma(sum, distance, coefficient);
      after_next = next;
      next = coefficient;
    }
    return sum;
  }

  // The nearer tail is x^alpha (1 - x)^beta / B(alpha, beta), over the continued fraction of
  // DiDonato and Morris (ACM algorithm 708). That is summed by Steed's method, with its derivative,
  // until the lanes that are `wanted` have settled.
  V by_fraction(Mask<double> wanted, double precision) const {
    constexpr int kMostTerms = 400;
    const Mask<double> is_lower = x * (alpha + beta + 2) < alpha + 1;
    const V z = where(is_lower, x, 1 - x), w = where(is_lower, 1 - x, x);
    const Dual a{where(is_lower, alpha, beta), where(is_lower, 1, 0)};
    const Dual b{where(is_lower, beta, alpha), where(is_lower, 0, 1)};
    const Dual lead = a * w + b * -z + 1;
    // The fraction has a factor of a. Were it left in, its derivative would cancel against that of
    // the rest, which is `score`, and take all the digits of a small alpha with it.
    const V score =
        log_x + digamma_step(alpha + 1, beta) + where(is_lower, -1, beta / alpha) / (alpha + beta);
    // The result is still a difference, which loses as many digits as beta is small.
    const V tolerance = minimum(beta, 1) * precision;

    Dual below = inverse(a + 1), fraction = lead * below, term{-1}, ratio{0};
    for (int m = 1; m <= kMostTerms && any(wanted); ++m) {
      const Dual above = inverse(a + (2 * m + 1)), shared = (b + -m) * (z * m) * below;
      const Dual numerator = shared * ((a + b + (m - 1)) * z * below);
      const Dual denominator = shared + (a + m) * above * (lead + (1 + w) * m) + m;
      const Dual carried = m == 1 ? numerator : numerator * (a + (m - 1)) * ratio;
      ratio = inverse(m == 1 ? denominator : denominator + carried);
      term = term * carried * ratio * -1;
      term = {where(wanted, term.value, 0), where(wanted, term.slope, 0)};
      fraction = fraction + term;
      below = above;
      wanted = wanted & (abs(term.slope) + abs(score * term.value) >
                         tolerance * (abs(fraction.slope) + abs(score * fraction.value)));
    }
    const V h = (score - fraction.slope / fraction.value) / (a.value * fraction.value);
    return where(is_lower, -h, h);
  }

  V rate(double precision) const {
    const Mask<double> central = is_central();
    return where(central, any(central) ? by_series() : 0,
                 any(!central) ? by_fraction(!central, precision) : 0);
  }
};

BetaSample from_gamma(V x, V alpha) {
  // So large that the two distributions differ by less than a rounding.
  const V beta = (1 + alpha + x) * 0x1p64;
  return {x / beta, log(x) - log(beta), alpha, beta};
}

BetaSample from_dirichlet(V x, V alpha, V total) {
  // A rounded total can hide the other concentrations, and h has a limit as they vanish.
  return {x, log(x), alpha, where(total == alpha, 1e-8, total - alpha)};
}

}  // namespace

void run(const ConcentrationGradient&, Operands operands) {
  const Order order = Order::by_stride(operands[0]);
  const Flat out(operands[0], order), samples(operands[1], order), alphas(operands[2], order);
  const Flat totals(operands.back(), order);
  const bool is_beta = operands.size() == 4;
  const double precision = out.dtype() == DType::Double ? 1e-15 : 1e-9;
  parallel_for(out.size(), kTile / 4, [&](int64_t begin, int64_t end) {
    const int64_t count = end - begin;
    Tile<double> xs, concentrations, sums;
    samples.load(begin, count, xs.data());
    alphas.load(begin, count, concentrations.data());
    totals.load(begin, count, sums.data());
    for (int64_t i = 0; i < count; i += V::kLanes) {
      const V x = V::load(xs + i, count - i), alpha = V::load(concentrations + i, count - i);
      const BetaSample sample =
          is_beta ? from_dirichlet(x, alpha, V::load(sums + i, count - i)) : from_gamma(x, alpha);
      const V gradient = where(x == 0, 0, x * sample.rate(precision));
      where((alpha > 0) & (sample.beta > 0) & (sample.x <= 1), gradient, kNaN<double>)
          .store(xs + i);
    }
    out.store(begin, count, xs.data());
  });
}

}  // namespace mapdev::kernels
