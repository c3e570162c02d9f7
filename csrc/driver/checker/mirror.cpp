#include "driver/checker/mirror.h"

#include <cstring>

namespace mapdev::driver::checker {
namespace {

// A NaN, for most types all ones. As an integer that would be -1, and pass for an index.
int poison_for(DType dtype) {
  if (dtype == DType::Float8_e4m3fnuz || dtype == DType::Float8_e5m2fnuz) return 0x80;
  const DType wide = compute_type(dtype);
  return wide == DType::Int32 || wide == DType::Int64 ? 0xDB : 0xFF;
}

}  // namespace

Mirror::Mirror(Range buffer)
    : buffer_(buffer), bytes_(new std::byte[buffer.size()]), withheld_(buffer) {}

std::optional<Transfer> Mirror::redirect(Operand& operand) {
  const Footprint bytes(operand);
  // This copy is about to wipe out the evidence against earlier ones.
  const auto changed = inspect_uploads(
      bytes.bounds(), [&](const Transfer& it) { return it.bytes.overlaps(bytes); },
      /*are_over=*/false);
  if (is_written(operand.access)) {
    withheld_.assign(bytes, true);
    const int poison = poison_for(operand.dtype);
    bytes.for_each_run([&](Range run) { std::memset(run.begin, poison, run.size()); });
  } else {
    withheld_.for_each_gap(
        bytes, [&](Range run) { std::memcpy(mirrored(run.begin), run.begin, run.size()); });
  }
  operand.bytes = mirrored(operand.bytes);
  return changed;
}

void Mirror::add(Transfer transfer, bool is_download) {
  const auto stream = reinterpret_cast<uintptr_t>(transfer.mark.stream);
  (is_download ? downloads_ : uploads_)
      .keep_newest(std::move(transfer), stream, [](const Transfer& a, const Transfer& b) {
        return a.mark.position >= b.mark.position;
      });
}

std::optional<Transfer> Mirror::note_host_write(const Footprint& bytes, const Origin& origin,
                                                bool writes_all) {
  std::optional<Transfer> first;
  uploads_.sift(bytes.bounds(), [&](Transfer& upload) {
    if (!upload.bytes.overlaps(bytes)) return false;
    if (!has_changed(upload)) upload.host_write = origin;
    if (writes_all && !first) first = upload;
    return writes_all;
  });
  return first;
}

std::optional<Transfer> Mirror::settle(const VectorClock& known) {
  deliver_downloads(known);
  return inspect_uploads(
      buffer_, [&](const Transfer& it) { return known.includes(it.mark); }, true);
}

std::optional<Transfer> Mirror::reset() {
  const auto changed = inspect_uploads(buffer_, [](const Transfer&) { return true; }, true);
  downloads_.clear();
  withheld_ = ByteSet(buffer_);
  return changed;
}

bool Mirror::has_changed(const Transfer& upload) const {
  bool differs = false;
  withheld_.for_each_gap(upload.bytes, [&](Range run) {
    differs = differs || std::memcmp(run.begin, mirrored(run.begin), run.size()) != 0;
  });
  return differs;
}

template <class Due>
std::optional<Transfer> Mirror::inspect_uploads(Range range, Due is_due, bool are_over) {
  std::optional<Transfer> first;
  uploads_.sift(range, [&](const Transfer& upload) {
    if (!is_due(upload)) return false;
    if (!has_changed(upload)) return are_over;
    if (!first) first = upload;
    return true;
  });
  return first;
}

void Mirror::deliver_downloads(const VectorClock& known) {
  std::vector<Footprint> done;
  downloads_.sift([&](const Transfer& download) {
    if (!known.includes(download.mark)) return false;
    done.push_back(download.bytes);
    withheld_.assign(download.bytes, false);
    return true;
  });
  if (done.empty()) return;
  // Bytes that a later download will write again stay withheld.
  downloads_.sift([&](const Transfer& it) { return withheld_.assign(it.bytes, true), false; });
  for (const Footprint& bytes : done) {
    withheld_.for_each_gap(
        bytes, [&](Range run) { std::memcpy(run.begin, mirrored(run.begin), run.size()); });
  }
}

}  // namespace mapdev::driver::checker
