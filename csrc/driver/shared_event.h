// The part of an event that several processes see: cudaIpcGetEventHandle and
// cudaIpcOpenEventHandle.
//
// Its records are numbered. Whoever makes one holds that number's lock until the stream has come
// there, and leaves the outcome. A lock that goes without an outcome went with its process.
#pragma once

#include <mutex>

#include "driver/os.h"

namespace mapdev::driver {

class SharedEvent {
 public:
  using Handle = os::SharedFile::Handle;

  SharedEvent() = default;
  explicit SharedEvent(const Handle& handle) : file_(handle) {}

  Handle handle() const { return file_.handle(); }

  // The number of the latest record, or 0.
  uint64_t latest() const;
  uint64_t begin_record();
  void end_record(uint64_t number, bool has_failed);

  // These two are for a record that was made through another object.
  bool is_over(uint64_t number) const { return !file_.is_locked_by_another(number); }
  // Throws a KernelError if the work before the record failed, or never finished.
  void check_outcome(uint64_t number) const;

 private:
  os::SharedFile file_;
  std::mutex mutex_;
};

}  // namespace mapdev::driver
