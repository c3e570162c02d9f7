#include "kernels/engine/scratch.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace mapdev::kernels {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kLargestKept = size_t{16} << 20;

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

}  // namespace

void* push_scratch(size_t bytes) {
  if (stack.depth == stack.buffers.size()) stack.buffers.emplace_back();
  Buffer& buffer = stack.buffers[stack.depth];
  if (bytes > buffer.bytes || !buffer.memory) {
    const size_t rounded = (bytes / kAlignment + 1) * kAlignment;
    buffer.memory.reset(std::aligned_alloc(kAlignment, rounded));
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
