// Lets a kernel arrange a weight once, and find it so in later launches. The driver decides which
// copies to keep, so a kernel must give the same bits without one.
#pragma once

#include "kernels/engine/parallel.h"
#include "kernels/engine/scratch.h"

namespace mapdev::kernels {

// The first word of a Packing's key.
enum Arrangement : int64_t {
  kPanels,
  kPairedPanels,
  kFilterPanels,
  kMixedFilters,
  kPanelsOfCodes,
  kPanelsOfScales
};

// The copy that `pack(T*)` has filled, now or earlier. Null if there is none.
template <class T, class Pack>
const T* find_packed(const Packing& packing, Pack pack) {
  // A smaller one is packed from the cache, in about the time that it takes to find.
  constexpr size_t kLeastBytes = 32 * 1024;
  if (packing.bytes < kLeastBytes) return nullptr;
  const auto call = [](void* context, void* copy) {
    (*static_cast<Pack*>(context))(static_cast<T*>(copy));
  };
  return static_cast<const T*>(services.find_packed(packing, call, &pack));
}

// The same for a kernel that needs all of the copy. If the driver has none, this packs scratch.
template <class T>
class Packed {
 public:
  template <class Pack>
  Packed(const Packing& packing, Pack pack)
      : kept_(find_packed<T>(packing, pack)), scratch_(kept_ ? 0 : packing.bytes / sizeof(T)) {
    if (!kept_) pack(scratch_.data());
  }

  const T* data() const { return kept_ ? kept_ : scratch_.data(); }

 private:
  const T* const kept_;
  const Scratch<T> scratch_;
};

}  // namespace mapdev::kernels
