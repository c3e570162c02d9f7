// [7 header]
// Generators of random numbers. Their state is Philox's: a seed, and an offset that counts up.
#pragma once

#include <ATen/core/Generator.h>

#include "driver.h"

namespace backend {

at::Generator new_generator();
const at::Generator& default_generator();

// Returns the state for one kernel, and moves the generator past it. Null means the default one.
mapdrv_philox reserve_numbers(const std::optional<at::Generator>& generator);

}  // namespace backend
