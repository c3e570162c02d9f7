// The smooth activations, and their gradients.
#pragma once

#include <array>
#include <numbers>

#include "kernels/engine/math.h"

namespace mapdev::kernels {

struct Sigmoid {
  template <class V>
  V operator()(V x) const {
    return sigmoid(x);
  }
};

struct SigmoidBackward {
  template <class V>
  V operator()(V grad, V y) const {
    return grad * conj((1 - y) * y);
  }
};

struct TanhBackward {
  template <class V>
  V operator()(V grad, V y) const {
    return grad * conj(fma(-y, y, 1));
  }
};

// Also returns the buffer that the schema asks for, though the gradient has no need of it.
struct LogSigmoid {
  template <class V>
  std::array<V, 2> operator()(V x) const {
    const V buffer = exp(-abs(x));
    return {minimum(x, 0) - log1p(buffer), buffer};
  }
};

struct LogSigmoidBackward {
  template <class V>
  V operator()(V grad, V x) const {
    return grad * sigmoid(-x);
  }
};

struct Silu {
  template <class V>
  V operator()(V x) const {
    return x / (1 + exp(-x));
  }
};

struct SiluBackward {
  template <class V>
  V operator()(V grad, V x) const {
    const V gate = sigmoid(x);
    return grad * conj(gate * fma(x, 1 - gate, 1));
  }
};

struct Glu {
  template <class V>
  V operator()(V x, V logit) const {
    return x / (1 + exp(-logit));
  }
};

// Returns the gradients of both halves.
struct GluBackward {
  template <class V>
  std::array<V, 2> operator()(V grad, V x, V logit) const {
    const V gate = sigmoid(logit);
    return {grad * gate, grad * x * gate * (1 - gate)};
  }
};

// The tangent of the result `y`, from those of the two halves.
struct GluJvp {
  template <class V>
  V operator()(V y, V logit, V x_tangent, V logit_tangent) const {
    const V gate = sigmoid(logit);
    return x_tangent * gate + y * logit_tangent * (1 - gate);
  }
};

template <class V>
struct StandardNormal {
  V cdf, density;
};

template <class T>
[[gnu::always_inline]] inline StandardNormal<Vec<T>> standard_normal(Vec<T> x) {
  using V = Vec<T>;
  constexpr double kRootHalf = std::numbers::sqrt2 / 2;
  const V bell = exp_of_negative(x * x * -0.5);
  const V density = bell * (std::numbers::inv_sqrtpi * kRootHalf);
  if constexpr (std::same_as<T, double>) {
    return {0.5 + 0.5 * erf(x * kRootHalf), density};
  } else {
    // Abramowitz and Stegun's 26.2.17 is within 7.5e-8, and shares the density's exponential.
    const V t = 1 / fma(abs(x), 0.2316419, 1);
    const V tail = density * t *
                   polynomial(t, 1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530);
    return {where(x < 0, tail, 1 - tail), density};
  }
}

struct Gelu {
  template <class V>
  V operator()(V x) const {
    return x * standard_normal(x).cdf;
  }
};

struct GeluBackward {
  template <class V>
  V operator()(V grad, V x) const {
    const auto [cdf, density] = standard_normal(x);
    return grad * fma(x, density, cdf);
  }
};

// (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper. These are the coefficients of 2u.
struct GeluTanh {
  static constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double kCubic = 0.044715 * kLinear;

  template <class V>
  V operator()(V x) const {
    return x / (1 + exp(x * fma(x * x, -kCubic, -kLinear)));
  }
};

struct GeluTanhBackward {
  template <class V>
  V operator()(V grad, V x) const {
    // The gate is one of these two shares and 1 - gate is the other, which a subtraction would
    // lose.
    const V odds = exp(abs(x) * fma(x * x, -GeluTanh::kCubic, -GeluTanh::kLinear));
    const V larger = 1 / (1 + odds), smaller = odds * larger;
    const V slope = fma(x * x, 3 * GeluTanh::kCubic, GeluTanh::kLinear);
    return grad * fma(larger * smaller * x, slope, where(x < 0, smaller, larger));
  }
};

struct Softplus {
  double beta, threshold;

  // Past the threshold exp() would overflow, and the result is x to within rounding.
  template <class V>
  V operator()(V x) const {
    const V scaled = x * beta;
    return where(scaled > threshold, x, log1p(exp(scaled)) / beta);
  }
};

struct SoftplusBackward {
  double beta, threshold;

  template <class V>
  V operator()(V grad, V x) const {
    const V scaled = x * beta;
    return where(scaled > threshold, grad, grad * sigmoid(scaled));
  }
};

// tanh(log(1 + e)) is a ratio of quadratics in e, and rounds to 1 before they overflow.
template <class V>
V tanh_of_softplus(V x) {
  const V e = exp(minimum(x, 20));
  const V numerator = e * (e + 2);
  return numerator / (numerator + 2);
}

struct Mish {
  template <class V>
  V operator()(V x) const {
    return x * tanh_of_softplus(x);
  }
};

struct MishBackward {
  template <class V>
  V operator()(V grad, V x) const {
    const V gate = tanh_of_softplus(x);
    return grad * fma(x * sigmoid(x), fma(-gate, gate, 1), gate);
  }
};

struct Elu {
  double alpha, scale, input_scale;

  template <class V>
  V operator()(V x) const {
    return where(x > 0, x * scale, expm1(x * input_scale) * (alpha * scale));
  }
};

struct EluBackward {
  double alpha, scale, input_scale;
  bool is_result;  // An in-place ELU has overwritten its input, and saves its result instead.

  template <class V>
  V operator()(V grad, V x) const {
    const V exponential = is_result ? x + alpha * scale : exp(x * input_scale) * (alpha * scale);
    return grad * where(x <= 0, exponential * input_scale, scale);
  }
};

}  // namespace mapdev::kernels
