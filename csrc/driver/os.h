// Every operating-system call that the driver makes. A port to another system rewrites os*.cpp
// alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace mapdev::driver::os {

// Reserves addresses that fault on any access. Returns null if the address space is too small.
std::byte* reserve(size_t bytes);
void release(std::byte* start, size_t bytes);
// Backs part of a reservation with memory, which a forked child does not inherit.
bool commit(std::byte* start, size_t bytes, bool has_huge_pages);
void decommit(std::byte* start, size_t bytes);
// Frees the whole pages among these bytes. They stay usable, and those of a heap read as zeros.
void discard(std::byte* start, size_t bytes);
// How much of some committed memory has no pages yet.
size_t untouched_bytes(std::byte* start, size_t bytes);

// Memory that other processes can open. It is in no folder, and the system frees it and lifts its
// locks when a process ends in any way, so a kill leaves nothing behind.
class SharedFile {
 public:
  // Good for as long as the object that it came from lives.
  struct Handle {
    int32_t process, descriptor;
    uint64_t token;  // Tells the file from all others.
  };
  enum class Lock { Shared, Exclusive };

  SharedFile();
  explicit SharedFile(const Handle& handle);
  SharedFile(const SharedFile&) = delete;
  ~SharedFile();

  Handle handle() const;

  // What was never written is zero.
  uint64_t load(size_t offset) const;
  void store(size_t offset, uint64_t word);
  void write(size_t offset, std::span<const std::byte> bytes);
  // Replaces what is at `place`, which is part of a reservation.
  void map(size_t offset, std::span<std::byte> place);
  void discard(size_t offset, size_t bytes);

  // Each offset has a lock, which is held by this object and not by a thread.
  bool try_lock(size_t offset, Lock kind);
  void unlock(size_t offset);
  bool is_locked_by_another(size_t offset) const;

 private:
  int descriptor_;
  uint64_t token_;
};

size_t physical_memory();
// What one core can count on.
size_t l2_cache_bytes();
// What is left under `ulimit -v`, or nothing if there is no such limit.
std::optional<size_t> address_space_left();

// Prints what `explain` says of the address of a segmentation fault, which may be nothing. The
// fault then goes to the handler that was there before.
void explain_faults(std::string (*explain)(const void* address));

void on_fork_in_child(void (*handler)());
// `after` runs in both the parent and the child.
void around_fork(void (*before)(), void (*after)());
// Names the calling thread, leaves signals to the others and resets its floating-point modes.
void become_worker(const std::string& name);

// The file of a module, given without its suffix, in the folder that holds the driver.
std::string module_path(const std::string& name);
bool file_exists(const std::string& path);
// The module stays loaded, since the queue may hold its kernels.
void* load_symbol(const std::string& path, const char* symbol);

}  // namespace mapdev::driver::os
