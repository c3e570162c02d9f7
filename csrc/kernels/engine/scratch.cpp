#include "kernels/engine/scratch.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/engine/parallel.h"

namespace mapdev::kernels {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kLargestKept = size_t{16} << 20;
constexpr size_t kLargestUnchecked = size_t{128} << 20, kPage = 4096;

struct Buffer {
  std::unique_ptr<void, decltype(&std::free)> memory{nullptr, std::free};
  size_t bytes = 0;
};

// One buffer for each level of nesting.
struct Stack {
  std::vector<Buffer> buffers;
  size_t depth = 0;
};

thread_local Stack stack;

// The system would grant more than it has, and kill the process as the kernel fills it. A large
// buffer is touched at once, so that the next one's check counts it.
void* allocate_buffer(size_t bytes) {
  const bool is_large = bytes > kLargestUnchecked;
  if (is_large && !services.has_host_room(bytes)) return nullptr;
  auto* const memory = static_cast<std::byte*>(std::aligned_alloc(kAlignment, bytes));
  for (size_t i = 0; memory && is_large && i < bytes; i += kPage) memory[i] = {};
  return memory;
}

}  // namespace

void* push_scratch(size_t bytes) {
  if (stack.depth == stack.buffers.size()) stack.buffers.emplace_back();
  Buffer& buffer = stack.buffers[stack.depth];
  if (bytes > buffer.bytes || !buffer.memory) {
    const size_t rounded = (bytes / kAlignment + 1) * kAlignment;
    buffer.memory.reset(allocate_buffer(rounded));
    if (!buffer.memory) {
      throw std::runtime_error("no host memory for " + std::to_string(bytes) + " bytes of scratch");
    }
    buffer.bytes = rounded;
  }
  ++stack.depth;
  return buffer.memory.get();
}

void pop_scratch() {
  Buffer& buffer = stack.buffers[--stack.depth];
  if (buffer.bytes > kLargestKept) buffer = Buffer();
}

}  // namespace mapdev::kernels
