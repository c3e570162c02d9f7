// Lays b out as the microkernel reads it. Packing also casts, so half types, 8-bit weights and odd
// strides need no code of their own.
#pragma once

#include "kernels/matmul/microkernel.h"

namespace mapdev::kernels {

// Fills `slab` with panels of kColumns, padded with zeros to a whole register. Their rows are
// `pitch` apart, and hold two terms each if they are paired.
template <class T>
void pack_panels(const Matrix& b, T* slab, int64_t pitch, bool is_paired);

// All of b as slabs, one for each pass of `depth` rows, or nothing.
template <class T>
class KeptPanels {
 public:
  KeptPanels() = default;
  // Asks the driver for a copy.
  KeptPanels(const Matrix& b, int64_t depth, bool is_paired);

  explicit operator bool() const { return slabs_; }
  // `rows` is the depth of that pass, since the last may be shorter.
  const T* at(int64_t pass, int64_t rows, int64_t column) const {
    return slabs_ + pass * slab_size_ +
           column / Microtile<T>::kColumns * packed_panel_size<T>(rows);
  }

 private:
  const T* slabs_ = nullptr;
  int64_t slab_size_ = 0;
};

}  // namespace mapdev::kernels
