// Dropout's gradient. The forward pass draws random numbers, and is in kernels/random.
#pragma once

#include "kernels/engine/vec.h"

namespace mapdev::kernels {

struct DropoutBackward {
  double scale;

  template <class V>
  V operator()(V grad, V mask) const {
    return grad * mask * V(scale);
  }
};

}  // namespace mapdev::kernels
