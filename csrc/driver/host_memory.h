// How much memory the host has for this process: the machine's, within its control groups' limits.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace mapdev::driver {

class HostMemory {
 public:
  // /proc and /sys are looked for under `root`, which only a test sets.
  explicit HostMemory(std::string root = "");

  size_t total() const;
  // What could be used now without a kill: what is free, the file cache, and swap.
  size_t available() const;

 private:
  struct Group {
    std::string folder;
    bool is_unified;  // The second version of control groups, whose files have other names.

    size_t limit() const;
    size_t available() const;
  };

  void add_groups(const std::string& path, bool is_unified);

  std::string root_;
  std::vector<Group> groups_;  // Ours and its ancestors, since the limit of each binds us.
};

}  // namespace mapdev::driver
