// torch.Generator for mapdev: a Philox seed and offset, kept on the host. Its CUDA counterpart is
// CUDAGeneratorImpl, and get_state() gives the same 16 bytes: the seed, then the offset.
#pragma once

#include <ATen/core/Generator.h>

#include <optional>

#include "abi/random.h"

namespace mapdev::runtime {

const at::Generator& default_generator(c10::DeviceIndex device);
at::Generator new_generator(c10::DeviceIndex device);

// Claims `counters` values of the counter's low half, from `generator` or else from the current
// device's. That happens now and not on the worker, so a later manual_seed cannot reach the op.
PhiloxState reserve_philox(const std::optional<at::Generator>& generator, uint64_t counters = 1);

}  // namespace mapdev::runtime
