// [13 random]
// What a generator needs to know of graphs.
#pragma once

#include <ATen/core/Generator.h>

#include "driver.h"

namespace backend {

// While the current stream is capturing: a placeholder, for which each replay puts a new state.
std::optional<mapdrv_philox> reserve_in_capture(const at::Generator& generator);

}  // namespace backend
