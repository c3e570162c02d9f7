// The random kernels. An element's value depends only on the state and on its position, which
// counts through the output in the order of memory. The one operand is the output, unless listed.
#pragma once

#include <cstdint>

#include "abi/random.h"

namespace mapdev::kernels {

struct Uniform {
  PhiloxState state;
  double from, to;
};

struct Normal {
  PhiloxState state;
  double mean, deviation;
  bool exponentiate = false;  // Which makes it log-normal.
};

struct Exponential {
  PhiloxState state;
  double rate;
};

struct Cauchy {
  PhiloxState state;
  double median, scale;
};

struct Geometric {
  PhiloxState state;
  double p;
};

// Whole numbers in [from, from + range). A range of 0 means 2^64.
struct RandomIntegers {
  PhiloxState state;
  int64_t from;
  uint64_t range;
};

// Operands: out, probabilities (optional), which broadcast and take the place of `p`.
struct Bernoulli {
  PhiloxState state;
  double p;
};

// Operands: out, mask, input, of one shape.
struct Dropout {
  PhiloxState state;
  double keep, scale;
};

// The output is a vector.
struct Permutation {
  PhiloxState state;
};

// Operands: out [rows, samples], weights [rows, categories], or both without the rows.
// Draws with replacement.
struct Multinomial {
  PhiloxState state;
};

}  // namespace mapdev::kernels
