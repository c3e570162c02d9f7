// [2 stream]
// The driver does all work on a stream, which is a queue that runs in order.
#pragma once

// [8 pool-header]
#include <c10/core/Stream.h>
// [end]

#include "driver.h"

namespace backend {

// The driver's handle of the stream on which this thread's ops run.
mapdrv_stream current_handle();

// [8 pool-header]
// PyTorch knows a stream by a number. That of the default stream is 0.
c10::Stream current_stream();
c10::Stream exchange_stream(c10::Stream stream);
c10::Stream pooled_stream();
mapdrv_stream handle_of(c10::Stream stream);
// [end]

}  // namespace backend
