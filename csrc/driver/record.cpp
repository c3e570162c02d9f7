#include "driver/record.h"

#include <algorithm>

namespace mapdev::driver {

void Record::assign(const Launch& launch) {
  const auto words = [](size_t bytes) { return (bytes + sizeof(Word) - 1) / sizeof(Word); };

  size_t needed = words(launch.args.size()) + words(launch.operands.size_bytes());
  for (const Operand& operand : launch.operands) {
    needed += 2 * words(operand.ndim * sizeof(int64_t));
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
    operand.sizes = keep(operand.sizes, operand.ndim).data();
    operand.strides = keep(operand.strides, operand.ndim).data();
    if (operand.access == Access::Value) {
      operand.bytes = keep(operand.bytes, operand.item_size).data();
    }
  }
  launch_ = launch;
  launch_.operands = operands;
  launch_.args = keep(launch.args.data(), launch.args.size());
}

#ifdef __x86_64__
[[gnu::target("prfchw")]]  // Or the lines would arrive read-only.
#endif
void Record::prefetch() {
  constexpr size_t kUsualWords = 32, kWordsInLine = 4;
  asm volatile("");  // Or GCC finds that the function has no effect, and drops its calls.
  __builtin_prefetch(&launch_, 1);
  __builtin_prefetch(&buffer_, 1);
  for (size_t i = 0; i < std::min(buffer_.size(), kUsualWords); i += kWordsInLine) {
    __builtin_prefetch(&buffer_[i], 1);
  }
}

void Record::trim() {
  constexpr size_t kKeptBytes = 8192;
  if (buffer_.size() * sizeof(Word) > kKeptBytes) std::vector<Word>().swap(buffer_);
}

}  // namespace mapdev::driver
