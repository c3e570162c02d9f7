// What a rank is about to do. The ranks compare theirs before any data moves, because Gloo aborts
// the process when a message outgrows its buffer. NCCL compares nothing, and hangs or gives
// garbage.
#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <string>

namespace mapdev::distributed {

// Plain data of one size, so that it can be queued and sent, whatever the peer is about to do.
class Intent {
 public:
  Intent() = default;
  // `alike` are the tensors whose dtypes and sizes must be the same on every rank.
  Intent(const std::string& deed, at::TensorList alike);
  // An all-to-all, where each pair of ranks has a size of its own.
  static Intent of_pairs(int rank, at::TensorList outputs, at::TensorList inputs);

  bool matches(const Intent& other) const;
  const char* text() const { return text_; }
  int64_t bytes() const { return bytes_; }
  // Throws if they differ. Every rank has all of them, and so all throw or none does.
  static void compare(std::span<const Intent> by_rank);

 private:
  void set_text(const std::string& text);

  uint64_t essence_ = 0;  // A hash of the deed, the dtypes and the numbers of elements.
  uint64_t shapes_ = 0;
  uint64_t balance_ = 0;  // Hashes of what is sent, less those of what is expected.
  int64_t bytes_ = 0;
  bool is_strict_ = false;  // Under the checker the shapes must agree too.
  char text_[167] = {};
};

}  // namespace mapdev::distributed
