// A stand-in for a pinned buffer, which queued copies use in its place while the checker is on.
//
// The host's reads and writes are no launches, so the checker cannot see them. The mirror makes
// them show. An upload leaves the bytes here as they were, to be compared when the host learns that
// it is done. A download stays here until then, and the host's bytes hold a marked pattern.
#pragma once

#include <memory>
#include <optional>

#include "driver/checker/byte_set.h"
#include "driver/checker/footprint_map.h"
#include "driver/checker/vector_clock.h"
#include "driver/origin.h"

namespace mapdev::driver::checker {

// A copy that the host does not know to be done.
struct Transfer {
  Footprint bytes;
  Mark mark;
  Origin origin;
  std::optional<Origin> host_write = {};  // The first op on the host that wrote to an upload.
};

// Methods that return a Transfer give an upload whose bytes the host has changed.
class Mirror {
 public:
  explicit Mirror(Range buffer);

  Range buffer() const { return buffer_; }
  bool is_idle() const { return uploads_.empty() && downloads_.empty(); }

  // Before a copy is queued: points its operand at the mirror.
  std::optional<Transfer> redirect(Operand& operand);
  // After that.
  void add(Transfer transfer, bool is_download);

  // An op that may write only some of the bytes is judged later, by what has changed.
  std::optional<Transfer> note_host_write(const Footprint& bytes, const Origin& origin,
                                          bool writes_all);
  // Ends the transfers that the host now knows to be done.
  std::optional<Transfer> settle(const VectorClock& known);
  // Ends them all, as the buffer is freed.
  std::optional<Transfer> reset();

 private:
  std::byte* mirrored(std::byte* address) const { return bytes_.get() + (address - buffer_.begin); }
  bool has_changed(const Transfer& upload) const;
  // Compares the uploads in `range` that are due. It drops those that have changed, or all if they
  // are over.
  template <class Due>
  std::optional<Transfer> inspect_uploads(Range range, Due is_due, bool are_over);
  void deliver_downloads(const VectorClock& known);

  const Range buffer_;
  const std::unique_ptr<std::byte[]> bytes_;
  ByteSet withheld_;  // Bytes whose value is in the mirror alone.
  FootprintMap<Transfer> uploads_, downloads_;
};

}  // namespace mapdev::driver::checker
