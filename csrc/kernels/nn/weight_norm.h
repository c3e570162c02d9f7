// Weight normalisation: w = g * v / |v|. v is (outer, C, inner), with a norm for each of the C.
#pragma once

namespace mapdev::kernels {

// Operands: w, norms, v, g.
struct WeightNorm {};

// Operands: grad_v, grad_g, grad_w, v, g, norms.
struct WeightNormBackward {};

}  // namespace mapdev::kernels
