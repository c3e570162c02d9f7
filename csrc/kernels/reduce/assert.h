#pragma once

namespace mapdev::kernels {

// Operand: a tensor of one element. Throws the message if that is zero.
struct Assert {
  char message[512];
};

}  // namespace mapdev::kernels
