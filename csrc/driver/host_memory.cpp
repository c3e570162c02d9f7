#include "driver/host_memory.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <optional>
#include <sstream>

#include "driver/os.h"

namespace mapdev::driver {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

bool names_memory(const std::string& list) {
  return std::ranges::count(split(list, ','), "memory") > 0;
}

// mountinfo writes a space, among others, as a backslash and three octal digits.
std::string unescape(std::string path) {
  for (size_t at = 0; (at = path.find('\\', at)) != std::string::npos; ++at) {
    path.replace(at, 4, 1, static_cast<char>(std::stoi(path.substr(at + 1, 3), nullptr, 8)));
  }
  return path;
}

// The number that a file begins with or, given a `name`, that follows it at the start of a line.
std::optional<size_t> number_in(const std::string& path, const std::string& name = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    size_t number = 0;
    if (line.starts_with(name) && std::istringstream(line.substr(name.size())) >> number) {
      return number;
    }
  }
  return std::nullopt;
}

}  // namespace

HostMemory::HostMemory(std::string root) : root_(std::move(root)) {
  std::ifstream memberships(root_ + "/proc/self/cgroup");
  // Each line is number:controllers:path, and the path may have colons of its own.
  for (std::string number, controllers, path; std::getline(memberships, number, ':') &&
                                              std::getline(memberships, controllers, ':') &&
                                              std::getline(memberships, path);) {
    if (number == "0" || names_memory(controllers)) add_groups(path, number == "0");
  }
}

void HostMemory::add_groups(const std::string& path, bool is_unified) {
  std::ifstream mounts(root_ + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const std::vector<std::string> fields = split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string &type = fields.end()[-3], &options = fields.back();
    if (is_unified ? type != "cgroup2" : type != "cgroup" || !names_memory(options)) continue;

    // A container mounts only its own part of the tree.
    const std::string top = fields[3] == "/" ? "" : unescape(fields[3]);
    if (!(path + "/").starts_with(top + "/")) continue;
    std::string folder = root_ + unescape(fields[4]);
    for (const std::string& name : split(path.substr(top.size()) + "/", '/')) {
      groups_.push_back({folder += name + "/", is_unified});
    }
  }
  std::erase_if(groups_, [](const Group& group) { return group.limit() == SIZE_MAX; });
}

size_t HostMemory::total() const {
  size_t lowest = os::physical_memory();
  for (const Group& group : groups_) lowest = std::min(lowest, group.limit());
  return lowest;
}

size_t HostMemory::available() const {
  const std::string table = root_ + "/proc/meminfo";
  const auto kibibytes = number_in(table, "MemAvailable:");
  size_t lowest = os::physical_memory();
  if (kibibytes) lowest = 1024 * (*kibibytes + number_in(table, "SwapFree:").value_or(0));
  for (const Group& group : groups_) lowest = std::min(lowest, group.available());
  return lowest;
}

size_t HostMemory::Group::limit() const {
  return number_in(folder + (is_unified ? "memory.max" : "memory.limit_in_bytes"))
      .value_or(SIZE_MAX);
}

size_t HostMemory::Group::available() const {
  size_t used =
      number_in(folder + (is_unified ? "memory.current" : "memory.usage_in_bytes")).value_or(0);
  for (const std::string cache : {"active_file ", "inactive_file ", "slab_reclaimable "}) {
    const auto cached = number_in(folder + "memory.stat", is_unified ? cache : "total_" + cache);
    used -= std::min(used, cached.value_or(0));
  }
  return std::max(limit(), used) - used;
}

}  // namespace mapdev::driver
