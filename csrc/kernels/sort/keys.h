// What the kernels that order elements share. Elements become 64-bit keys that ascend as the result
// should, so the same code orders every dtype in both directions.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "kernels/engine/flat.h"

namespace mapdev::kernels {

using SortKeys = std::span<const int64_t>;
using SortOrder = std::span<int64_t>;          // The indices of the first few keys, or of all.
using SortItem = std::pair<int64_t, int64_t>;  // A key and its index.

inline constexpr int64_t kSortChunk = 32768;  // Threads share a slice in chunks of this many.

// Equal elements get equal keys, and so do all NaNs, which count as greater than any number.
void load_keys(const Flat& input, int64_t position, int64_t count, bool descending, int64_t* keys);

// The ascending key of NaN, if `dtype` has one.
std::optional<int64_t> nan_key(DType dtype);

// Equal keys keep the order of their indices.
void find_order(SortKeys keys, SortOrder order);

// Operands: values, indices (optional), input. For each slice along `dim`, `choose` turns its keys
// into as many indices as the outputs have room for, and the values there are copied.
void choose_from_slices(Operands operands, int dim, bool descending,
                        const std::function<void(SortKeys, SortOrder)>& choose);

}  // namespace mapdev::kernels
