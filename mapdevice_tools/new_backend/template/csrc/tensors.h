// [2 resize]
// The part of tensors.cpp that other files use.
#pragma once

#include <c10/core/Storage.h>

namespace backend {

// Gives the storage new memory, and copies to it as many of the old bytes as fit.
void resize_storage(const c10::Storage& storage, size_t bytes);

}  // namespace backend
