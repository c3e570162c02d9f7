// torch.Generator for mapdev: a Philox seed and offset, kept on the host. Its CUDA counterpart is
// CUDAGeneratorImpl, and get_state() gives the same 16 bytes: the seed, then the offset.
#pragma once

#include <ATen/core/Generator.h>

#include <mutex>
#include <optional>

#include "abi/random.h"

namespace mapdev::runtime {

// A generator's state. Several generators and graphs can share one.
class PhiloxSource {
 public:
  explicit PhiloxSource(PhiloxState state) : state_(state) {}

  PhiloxState get() const;
  void set(PhiloxState state);
  // Returns the state, and moves its offset on.
  PhiloxState reserve(uint64_t numbers);

 private:
  mutable std::mutex mutex_;
  PhiloxState state_;
};

const at::Generator& default_generator(c10::DeviceIndex device);
at::Generator new_generator(c10::DeviceIndex device);

// Claims `counters` values of the counter's low half, from `generator` or else from the current
// device's. That happens now and not on the worker, so a later manual_seed cannot reach the op.
// Under capture the result means something only as the `state` of a kernel's arguments.
PhiloxState reserve_philox(const std::optional<at::Generator>& generator, uint64_t counters = 1);

}  // namespace mapdev::runtime
