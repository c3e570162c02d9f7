// Working memory for the length of a scope: a kernel's shared memory, in CUDA's terms. Each thread
// keeps its buffers between launches, so a warm kernel takes no page faults.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mapdev::kernels {

void* push_scratch(size_t bytes);
void pop_scratch();

// `count` uninitialised elements, aligned to a cache line. Other threads may use them too.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : data_(static_cast<T*>(push_scratch(count * sizeof(T)))) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { pop_scratch(); }

  T* data() const { return data_; }
  operator T*() const { return data_; }

 private:
  T* data_;
};

}  // namespace mapdev::kernels
