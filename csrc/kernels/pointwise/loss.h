// The losses that compare element with element, before any reduction, and their gradients. In a
// gradient, `norm` holds the constant factors, such as one over the count for a mean.
#pragma once

#include <stdexcept>

#include "kernels/engine/math.h"

namespace mapdev::kernels {

struct Mse {
  template <class V>
  V operator()(V x, V target) const {
    return (x - target) * (x - target);
  }
};

struct MseBackward {
  double norm;

  template <class V>
  V operator()(V x, V target, V grad) const {
    return (x - target) * norm * grad;
  }
};

struct SmoothL1 {
  double beta;

  template <class V>
  V operator()(V x, V target) const {
    const V distance = abs(x - target);
    return where(distance < beta, 0.5 * distance * distance / beta, distance - 0.5 * beta);
  }
};

struct SmoothL1Backward {
  double norm, beta;

  template <class V>
  V operator()(V x, V target, V grad) const {
    const V error = x - target;
    return where(error >= beta, 1, where(error <= -beta, -1, error / beta)) * norm * grad;
  }
};

struct Huber {
  double delta;

  template <class V>
  V operator()(V x, V target) const {
    const V distance = abs(x - target);
    return where(distance < delta, 0.5 * distance * distance, (distance - 0.5 * delta) * delta);
  }
};

struct HuberBackward {
  double norm, delta;

  template <class V>
  V operator()(V x, V target, V grad) const {
    return minimum(maximum(x - target, -delta), delta) * norm * grad;
  }
};

// The floors, here and in the gradient, are PyTorch's. They keep a certain mistake finite.
struct BinaryCrossEntropy {
  template <class V>
  V operator()(V x, V target) const {
    check_probabilities(x, "all elements of input should be between 0 and 1");
    check_probabilities(target, "all elements of target should be between 0 and 1");
    return (target - 1) * maximum(log1p(-x), -100) - target * maximum(log(x), -100);
  }

  template <class V>
  static void check_probabilities(V p, const char* message) {
    if (any(!((p >= 0) & (p <= 1)))) throw std::domain_error(message);
  }
};

struct BinaryCrossEntropyBackward {
  double norm;

  template <class V>
  V operator()(V x, V target, V grad) const {
    return grad * (x - target) / maximum((1 - x) * x, 1e-12f) * norm;
  }
};

}  // namespace mapdev::kernels
