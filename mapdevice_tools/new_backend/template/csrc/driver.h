// [1 driver]
// What every file needs in order to call the driver.
#pragma once

#include <c10/core/Device.h>
#include <mapdrv.h>

namespace backend {

// The driver's default card has one device.
inline const c10::Device kDevice(c10::kPrivateUse1, 0);

// Turns a status into the exception that a PyTorch program expects.
inline void check(mapdrv_status status) {
  TORCH_CHECK_WITH(OutOfMemoryError, status != MAPDRV_OUT_OF_MEMORY, mapdrv_last_error());
  TORCH_CHECK_INDEX(status != MAPDRV_BAD_INDEX, mapdrv_last_error());
  TORCH_CHECK(status == MAPDRV_SUCCESS, mapdrv_last_error());
}

}  // namespace backend
