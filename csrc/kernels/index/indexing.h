// The two kernels behind every op that takes a tensor of indices.
//
// Operands: table, dense, then k indices. The table's first k dimensions are those that the indices
// choose from. The rest are its *frame*: the shape of the op, to which the other operands
// broadcast. At each position p of the frame, dense[p] is paired with
//
//   table[index_1[p], ..., index_k[p], p]
//
// so the frame has stride 0 wherever a position changes nothing but the indices.
#pragma once

#include <cstdint>

namespace mapdev::kernels {

struct IndexRules {
  bool wraps = false;     // Whether a negative index counts from the end.
  int32_t first_dim = 0;  // What an error calls the dimension of the first index.
};

// Reads the table into the dense operand.
struct Gather {
  IndexRules rules;
};

enum class Combine : uint8_t { Assign, Add, Multiply, Max, Min };

// Combines the dense operand into the table. Positions that meet in one element of the table reach
// it in row-major order, so of several that are assigned the last one stays.
struct Scatter {
  IndexRules rules;
  Combine combine;
};

}  // namespace mapdev::kernels
