#include "driver/record.h"

#include <algorithm>

namespace mapdev::driver {

void Record::assign(const Launch& launch) {
  const auto words = [](size_t bytes) { return (bytes + sizeof(Word) - 1) / sizeof(Word); };

  size_t needed = words(launch.args.size()) + words(launch.operands.size_bytes());
  for (const Operand& operand : launch.operands) {
    needed += operand.ndim;  // A size and a stride fill a word.
    if (operand.access == Access::Value) needed += words(operand.item_size);
  }
  if (buffer_.size() < needed) buffer_.resize(needed);

  Word* next = buffer_.data();
  const auto keep = [&](const std::byte* source, size_t count) {
    auto* const copy = reinterpret_cast<std::byte*>(next);
    std::copy_n(source, count, copy);
    next += words(count);
    return std::span(copy, count);
  };

  // Only the originals are read, since the buffer may still be on its way from the worker's cache.
  const std::span operands(reinterpret_cast<Operand*>(next), launch.operands.size());
  next += words(operands.size_bytes());
  for (Operand* copy = operands.data(); const Operand& operand : launch.operands) {
    const int ndim = operand.ndim;
    // One loop, since two would become calls of memmove, which take longer than so few numbers.
    int64_t *const sizes = reinterpret_cast<int64_t*>(next), *const strides = sizes + ndim;
    for (int dim = 0; dim < ndim; ++dim, ++next) {
      sizes[dim] = operand.sizes[dim], strides[dim] = operand.strides[dim];
    }
    *copy = operand;
    copy->sizes = sizes, copy->strides = strides;
    if (operand.access == Access::Value)
      copy->bytes = keep(operand.bytes, operand.item_size).data();
    ++copy;
  }
  launch_ = launch;
  launch_.operands = operands;
  launch_.args = keep(launch.args.data(), launch.args.size());
}

void Record::prefetch_buffer() const {
  constexpr size_t kUsualWords = 32;
  prefetch_for_writing(buffer_.data(), std::min(buffer_.size(), kUsualWords) * sizeof(Word));
}

void Record::trim() {
  constexpr size_t kKeptBytes = 8192;
  if (buffer_.size() * sizeof(Word) > kKeptBytes) std::vector<Word>().swap(buffer_);
}

}  // namespace mapdev::driver
