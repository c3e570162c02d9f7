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
  const auto changed = inspect_uploads([&](const Transfer& it) { return it.bytes.overlaps(bytes); },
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

std::optional<Transfer> Mirror::add(Transfer transfer, bool is_download) {
  // Looking back further would make a loop over the slices of one buffer quadratic.
  constexpr ptrdiff_t kMostUploads = 1024;
  std::deque<Transfer>& transfers = is_download ? downloads_ : uploads_;
  const auto recent = transfers.end() - std::min(std::ssize(transfers), kMostUploads);
  const auto repeated = std::find_if(recent, transfers.end(), [&](const Transfer& it) {
    return it.mark.stream == transfer.mark.stream && it.bytes == transfer.bytes;
  });
  if (repeated != transfers.end()) transfers.erase(repeated);
  transfers.push_back(std::move(transfer));
  if (std::ssize(uploads_) <= kMostUploads) return std::nullopt;

  const Transfer oldest = std::move(uploads_.front());
  uploads_.pop_front();
  return has_changed(oldest) ? std::optional(oldest) : std::nullopt;
}

std::optional<Transfer> Mirror::note_host_write(const Footprint& bytes, const Origin& origin,
                                                bool writes_all) {
  std::optional<Transfer> first;
  std::erase_if(uploads_, [&](Transfer& upload) {
    if (!upload.bytes.overlaps(bytes)) return false;
    if (!has_changed(upload)) upload.host_write = origin;
    if (writes_all && !first) first = upload;
    return writes_all;
  });
  return first;
}

std::optional<Transfer> Mirror::settle(const VectorClock& known) {
  deliver_downloads(known);
  return inspect_uploads([&](const Transfer& it) { return known.includes(it.mark); }, true);
}

std::optional<Transfer> Mirror::reset() {
  const auto changed = inspect_uploads([](const Transfer&) { return true; }, true);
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
std::optional<Transfer> Mirror::inspect_uploads(Due is_due, bool are_over) {
  std::optional<Transfer> first;
  std::erase_if(uploads_, [&](const Transfer& upload) {
    if (!is_due(upload)) return false;
    if (!has_changed(upload)) return are_over;
    if (!first) first = upload;
    return true;
  });
  return first;
}

void Mirror::deliver_downloads(const VectorClock& known) {
  const auto is_done = [&](const Transfer& it) { return known.includes(it.mark); };
  if (std::ranges::none_of(downloads_, is_done)) return;
  // Bytes that a later download will write again stay withheld.
  for (const Transfer& download : downloads_) {
    if (is_done(download)) withheld_.assign(download.bytes, false);
  }
  for (const Transfer& download : downloads_) {
    if (!is_done(download)) withheld_.assign(download.bytes, true);
  }
  std::erase_if(downloads_, [&](const Transfer& download) {
    if (!is_done(download)) return false;
    withheld_.for_each_gap(download.bytes, [&](Range run) {
      std::memcpy(run.begin, mirrored(run.begin), run.size());
    });
    return true;
  });
}

}  // namespace mapdev::driver::checker
