// Bags of embeddings. Bag b reduces the rows of `weight` that indices[offsets[b]] and those after
// it name, up to the next offset or the end. An index equal to `padding` belongs to no bag.
//
// `out` may have one bag fewer than there are offsets. The indices from the last offset on are then
// counted, in `offset2bag` and `bag_size`, as a bag that has no output.
#pragma once

#include <cstdint>

namespace mapdev::kernels {

// Numbered as at::native::EmbeddingBagMode is.
enum class BagMode : uint8_t { Sum, Mean, Max };

// Operands: out, offset2bag, bag_size, max_indices, weight, indices, offsets, per_sample_weights.
// max_indices is present for Max alone, and per_sample_weights may be for Sum.
struct EmbeddingBag {
  BagMode mode;
  int64_t padding;
};

// Operands: grad_weight, grad_out, indices, offset2bag, bag_size, max_indices, per_sample_weights.
// bag_size is present for Mean alone.
struct EmbeddingBagBackward {
  BagMode mode;
  int64_t padding;
  bool scale_by_frequency;
};

// Operands: grad_per_sample_weights, grad_out, indices, offset2bag, weight.
struct EmbeddingBagSampleBackward {
  int64_t padding;
};

}  // namespace mapdev::kernels
