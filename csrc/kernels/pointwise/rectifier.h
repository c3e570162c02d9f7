// The activations that are made of straight or simple pieces, and their gradients. Inputs come in
// the order of the iterator that PyTorch builds, so the gradient is not always first.
#pragma once

#include <array>

#include "kernels/engine/math.h"

namespace mapdev::kernels {

struct Relu {
  template <class V>
  V operator()(V x) const {
    return where(x < 0, 0, x);
  }
};

// Its own gradient, and ReLU's, when `other` is the incoming gradient and `value` is 0.
struct Threshold {
  Scalar threshold, value;

  template <class V>
  V operator()(V x, V other) const {
    return where(x <= threshold, value, other);
  }
};

struct LeakyRelu {
  double slope;

  template <class V>
  V operator()(V x) const {
    return where(x > 0, x, x * slope);
  }
};

struct LeakyReluBackward {
  double slope;

  template <class V>
  V operator()(V x, V grad) const {
    return where(x > 0, grad, grad * slope);
  }
};

struct Prelu {
  template <class V>
  V operator()(V x, V slope) const {
    return where(x > 0, x, x * slope);
  }
};

// Returns the gradients of x and of the slope.
struct PreluBackward {
  template <class V>
  std::array<V, 2> operator()(V x, V slope, V grad) const {
    return {where(x > 0, grad, grad * slope), where(x > 0, 0, grad * x)};
  }
};

struct HardtanhBackward {
  double low, high;

  template <class V>
  V operator()(V grad, V x) const {
    return where((x <= low) | (x >= high), 0, grad);
  }
};

struct Hardsigmoid {
  template <class V>
  V operator()(V x) const {
    return minimum(maximum(x + 3, 0), 6) / 6;
  }
};

struct HardsigmoidBackward {
  // The CPU and CUDA have this slope in double precision too.
  static constexpr float kSlope = 1.0f / 6;

  template <class V>
  V operator()(V grad, V x) const {
    return where((x > -3) & (x < 3), grad * double{kSlope}, 0);
  }
};

struct Hardswish {
  template <class V>
  V operator()(V x) const {
    return x * where(x < -3, 0, where(x > 3, 6, x + 3)) / 6;
  }
};

struct HardswishBackward {
  template <class V>
  V operator()(V grad, V x) const {
    return where(x <= -3, 0, where(x < 3, grad * (x / 3 + 0.5), grad));
  }
};

struct Hardshrink {
  double lambda;

  template <class V>
  V operator()(V x) const {
    return where(abs(x) <= lambda, 0, x);
  }
};

struct Softshrink {
  double lambda;

  template <class V>
  V operator()(V x) const {
    return where(abs(x) <= lambda, 0, x - copysign(V(lambda), x));
  }
};

struct ShrinkBackward {
  double lambda;

  template <class V>
  V operator()(V grad, V x) const {
    return where(abs(x) <= lambda, 0, grad);
  }
};

}  // namespace mapdev::kernels
