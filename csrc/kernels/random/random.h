// The random kernels. An element's value depends on the state and on its position, which counts
// through the output in the order of memory, and never on the threads. The one operand is the
// output, unless listed.
#pragma once

#include <cstdint>

#include "abi/random.h"

namespace mapdev::kernels {

// Draws nothing, but stores the seed and the offset in its two operands, for later kernels.
struct StoreState {
  PhiloxState state;
};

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

// Multiplies each element that is not positive by a slope of its own from [lower, upper].
// Operands: out, slopes, input, of one shape.
struct RandomizedRelu {
  PhiloxState state;
  double lower, upper;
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

// Of unit scale. Operands: out, concentration.
struct Gamma {
  PhiloxState state;
  bool logarithm;  // Which stays in range when a small concentration makes the sample underflow.
};

// Operands: out, rate.
struct Poisson {
  PhiloxState state;
};

// Operands: out, count, probability. The last two broadcast.
struct Binomial {
  PhiloxState state;
};

// How a sample x moves with its concentration while its quantile stays the same. Without a total,
// x is of Gamma(alpha). With one, it is of Beta(alpha, total - alpha), and the result is divided by
// 1 - x. Operands: out, x, alpha, and perhaps total. The inputs broadcast.
struct ConcentrationGradient {};

}  // namespace mapdev::kernels
