// Lets a worker call into a library that is not ours.
//
// Our kernels touch no lock and nothing that has a destructor, so the process can fork or exit
// under them. LAPACK has both. So a fork or an exit waits for the foreign calls that are running,
// though not for those still queued, and after an exit has begun no more start.
#pragma once

namespace mapdev::driver {

// Marks a scope as such a call. Any number may run at once, but they must not nest.
class ForeignCall {
 public:
  ForeignCall();
  ForeignCall(const ForeignCall&) = delete;
  ~ForeignCall();

  // Call on a host thread before the first is queued, and after the library has been loaded:
  // handlers for a fork or an exit run newest first, and ours must precede the library's.
  static void prepare();
};

}  // namespace mapdev::driver
