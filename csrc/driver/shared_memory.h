// Device memory that several processes use: cudaIpcGetMemHandle and cudaIpcOpenMemHandle, with the
// counting of users that PyTorch adds to those.
//
// Each loan has a word in the lender's ledger. The borrower marks it as taken, and holds its lock.
// So a loan is over once it is marked and not locked, which is also so if the borrower was killed.
#pragma once

#include <memory>

#include "driver/memory.h"

namespace mapdev::driver {

// Plain bytes, for another process.
struct MemoryHandle {
  os::SharedFile::Handle contents, ledger;
  int64_t device;
  uint64_t offset, bytes;  // Of the segment, among the contents.
  uint64_t slot, serial;   // Of the loan.
};

// The lender's side. The segment must not be freed before the loan has ended.
class Loan {
 public:
  Loan(DevicePtr segment, size_t bytes);

  const MemoryHandle& handle() const { return handle_; }
  // Ends it, if a borrower has come and gone.
  bool try_end();

 private:
  MemoryHandle handle_;
};

// The borrower's side. No queued work may use the segment when the last copy is destroyed.
class Borrowing {
 public:
  explicit Borrowing(const MemoryHandle& handle);

  DevicePtr segment() const { return *segment_; }

 private:
  class Claim;

  std::shared_ptr<Claim> claim_;
  std::shared_ptr<const DevicePtr> segment_;  // One mapping serves all loans of a segment.
};

}  // namespace mapdev::driver
