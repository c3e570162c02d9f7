// Weights in the form that their kernels want, kept from one launch to the next. CUDA has no
// counterpart: a GPU's products read a weight where it lies.
//
// Every write to device memory is a launch, so a copy is dropped exactly when its source changes.
// Memory that another process can write to is never copied. The copies are in host memory, and take
// nothing from a device's capacity.
#pragma once

#include <memory>
#include <vector>

#include "abi/module.h"
#include "driver/footprint.h"

namespace mapdev::driver {

// Marks the scope in which a launch runs. It holds the copies that the kernel uses, and at its end
// drops those of all that the kernel may have written.
class UsingPackedCopies {
 public:
  explicit UsingPackedCopies(const Launch& launch);
  UsingPackedCopies(const UsingPackedCopies&) = delete;
  ~UsingPackedCopies();

  // See Services. An operand is packed once it has been asked for a few times with no write in
  // between, so a training step packs nothing. Only the launch's own thread gets a copy.
  static const void* find(const Packing& packing, PackFunction pack, void* context);

 private:
  const Launch& launch_;
  UsingPackedCopies* const outer_;
  std::vector<std::shared_ptr<const void>> held_;
};

void drop_packed_copies(Range written);
void drop_all_packed_copies();
size_t packed_bytes();

}  // namespace mapdev::driver
