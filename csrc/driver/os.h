// Every operating-system call that mapdev makes. A port to another system rewrites os.cpp alone.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace mapdev::driver::os {

// Reserves addresses that fault on any access. Returns null if the address space is too small.
std::byte* reserve(size_t bytes);
// Backs part of a reservation with memory, which a forked child does not inherit.
bool commit(std::byte* start, size_t bytes);
void decommit(std::byte* start, size_t bytes);

// Physical memory, or the limit of the process's control group if that is lower.
size_t usable_memory();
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

// The file of a shared library, given without its suffix, in the folder that holds the driver.
std::string library_path(const std::string& name);
bool file_exists(const std::string& path);
// The library stays loaded, since the queue may hold its kernels.
void* load_symbol(const std::string& path, const char* symbol);
// Makes a loaded library call `replacement` in place of a function that it takes from another.
// Returns false if no library of that file name imports the symbol.
bool redirect_import(std::string_view library, std::string_view symbol, void* replacement);

}  // namespace mapdev::driver::os
