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
  const auto keep = [&]<class T>(const T* source, size_t count) {
    T* copy = reinterpret_cast<T*>(next);
    std::copy_n(source, count, copy);
    next += words(count * sizeof(T));
    return std::span(copy, count);
  };

  const std::span<Operand> operands = keep(launch.operands.data(), launch.operands.size());
  for (Operand& operand : operands) {
    // One loop, since two would become calls of memmove, which take longer than so few numbers.
    int64_t *const sizes = reinterpret_cast<int64_t*>(next), *const strides = sizes + operand.ndim;
    for (int dim = 0; dim < operand.ndim; ++dim, ++next) {
      sizes[dim] = operand.sizes[dim], strides[dim] = operand.strides[dim];
    }
    operand.sizes = sizes, operand.strides = strides;
    if (operand.access == Access::Value) {
      operand.bytes = keep(operand.bytes, operand.item_size).data();
    }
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
