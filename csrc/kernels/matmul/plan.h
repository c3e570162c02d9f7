// Chooses the method and the block sizes of a product, as cuBLAS's heuristics do. Only the shapes,
// the strides and the instruction set decide on the order of a sum.
#pragma once

#include "kernels/engine/isa.h"
#include "kernels/matmul/multiply.h"

namespace mapdev::kernels {

enum class Method {
  Linear,    // A few rows of a, and the weights of a linear layer.
  Streamed,  // A few dozen rows of a, and weights that are stored the other way round.
  Bytes,     // 8-bit integers.
  Small,     // All fits in the L1 cache.
  Dots,      // A few long sums.
  FewRows,   // Any other product with a few rows.
  Pieces,    // Deep sums into a small result.
  Packed,    // All the rest.
};

// The rows of c should be long and contiguous: see is_better_turned.
Method choose_method(const Product& product);

// Whether c' = b' @ a' has such rows, where the product itself has not.
bool is_better_turned(const Product& product);

// The sizes that the methods are built around.
inline constexpr int kFewRows = 4;
inline constexpr int64_t kSmallBytes = 16 * 1024;  // Of each matrix.
inline constexpr int64_t kFewestTermsInPiece = 1024, kMostPieces = 32;

// The rest is for Method::Packed.

// Whether to read a linear layer's weights where they lie, as `a`, and turn the batch instead.
bool is_batch_cheaper_to_turn(const Product& product);

// The terms of a slab of b, which are summed before the sums go to memory. A pair counts as one.
int64_t choose_depth(const Matrix& a, bool is_paired);

struct BlockShape {
  int64_t height, width;
};

// Of the blocks of c that the threads take. It is a multiple of `unit`, unless it spans c.
BlockShape choose_blocks(const Product& product, BlockShape unit, int64_t depth, bool packs_b);

}  // namespace mapdev::kernels
