// Says what happened when host code follows a device pointer. With a GPU there is only the crash.
#include <sstream>

#include "driver/checker/checker.h"
#include "driver/driver.h"
#include "driver/os.h"
#include "runtime/allocator.h"
#include "runtime/register.h"

namespace mapdev::runtime {
namespace {

const driver::Memory* device_memory;

std::string describe_address(int device, driver::DevicePtr address) {
  for (const std::vector<Block>& segment : block_cache(device).segments()) {
    for (const Block& block : segment) {
      if (address < block.address || block.address + block.size <= address) continue;
      if (!block.is_allocated) return "It is in memory that has been freed.\n";
      const auto start = static_cast<uintptr_t>(block.address);
      const size_t offset = static_cast<uintptr_t>(address) - start;
      const char* site = driver::checker::allocation_site(device_memory->translate(block.address));
      std::ostringstream text;
      text << "It is byte " << offset << (offset < block.requested ? "" : ", past the end,")
           << " of the allocation of " << block.requested << " bytes at 0x" << std::hex << start
           << ", made on " << block.stream->description() << (*site ? " at\n" : ".\n") << site;
      if (!driver::checker::is_enabled()) {
        text << "Set MAPDEV_CHECK=1 to see the Python line that made it.\n";
      }
      return text.str();
    }
  }
  return "It is in no allocation: the memory has been released, or the pointer is wrong.\n";
}

// This runs in a signal handler, and yet may lock and allocate: code that has just followed a
// device pointer is neither in malloc nor in our allocator.
std::string explain_fault(const void* address) {
  const std::optional<int> device = device_memory->device_of(device_ptr(address));
  if (!device) return "";
  std::ostringstream text;
  text << "mapdev: host code tried to read or write " << address
       << ", which is device memory of mapdev:" << *device << ".\n"
       << (driver::in_bad_fork() ? "" : describe_address(*device, device_ptr(address)))
       << "As on a GPU, data_ptr() of a device tensor is no host address. Copy the tensor with "
          ".cpu() first.\n";
  return text.str();
}

}  // namespace

void explain_faults() {
  device_memory = &driver::memory();
  driver::os::explain_faults(explain_fault);
}

}  // namespace mapdev::runtime
