// A launch that owns its bytes, so that it outlives the call that made it.
#pragma once

#include <vector>

#include "abi/launch.h"

namespace mapdev::driver {

// Takes memory back from the worker's cache, while the host prepares the next launch.
inline void prefetch_for_writing(const void* begin, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += 64) {
    const char* const line = static_cast<const char*>(begin) + offset;
#ifdef __x86_64__
    asm("prefetchw %0" : : "m"(*line));  // The builtin's lines would arrive read-only.
#else
    __builtin_prefetch(line, 1);
#endif
  }
}

class Record {
 public:
  Record() = default;
  // A copy would point into the original's buffer.
  Record(Record&&) = default;
  Record& operator=(Record&&) = default;

  // Copies the arguments, the shapes and any operands passed by value. The buffer is reused, so a
  // warm queue allocates nothing.
  void assign(const Launch& launch);

  void prefetch_buffer() const;

  const Launch& launch() const { return launch_; }
  // These are the record's own bytes, so it may change them.
  Operand& operand(size_t index) { return const_cast<Operand&>(launch_.operands[index]); }
  template <class T>
  T& leading_argument() {
    return const_cast<T&>(*reinterpret_cast<const T*>(launch_.args.data()));
  }

  // Gives back a buffer that one unusually large launch grew.
  void trim();

 private:
  struct alignas(16) Word {
    std::byte bytes[16];
  };

  Launch launch_;
  std::vector<Word> buffer_;
};

}  // namespace mapdev::driver
