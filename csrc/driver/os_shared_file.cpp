// SharedFile on Linux: a memfd, opened through /proc, with locks that belong to an opening.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>
#include <random>
#include <set>
#include <system_error>

#include "driver/os.h"

namespace mapdev::driver::os {
namespace {

void check(bool has_worked, const char* what) {
  if (!has_worked) throw std::system_error(errno, std::generic_category(), what);
}

std::string shared_file_name(uint64_t token) { return "mapdev-" + std::to_string(token); }

// A forked child would hold their locks and their memory, even after its parent had been killed.
class NotInherited {
 public:
  static void add(int descriptor) {
    const std::lock_guard lock(all().mutex_);
    all().descriptors_.insert(descriptor);
  }
  static void remove(int descriptor) {
    const std::lock_guard lock(all().mutex_);
    all().descriptors_.erase(descriptor);
  }

 private:
  static NotInherited& all() {
    static NotInherited& instance = *new NotInherited;
    return instance;
  }

  NotInherited() {
    pthread_atfork([] { all().mutex_.lock(); }, [] { all().mutex_.unlock(); }, drop_in_child);
  }

  // The numbers stay taken, since their owners will close them.
  static void drop_in_child() {
    const int nothing = open("/", O_PATH | O_CLOEXEC);
    for (const int descriptor : all().descriptors_) dup3(nothing, descriptor, O_CLOEXEC);
    close(nothing);
    all().mutex_.unlock();
  }

  std::mutex mutex_;
  std::set<int> descriptors_;
};

flock lock_of_byte(size_t offset, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(offset), .l_len = 1};
}

}  // namespace

SharedFile::SharedFile() {
  std::random_device entropy;
  token_ = std::uniform_int_distribution<uint64_t>()(entropy);
  descriptor_ = memfd_create(shared_file_name(token_).c_str(), MFD_CLOEXEC);
  check(descriptor_ >= 0, "mapdev cannot make memory to share");
  NotInherited::add(descriptor_);
}

SharedFile::SharedFile(const Handle& handle) : token_(handle.token) {
  namespace fs = std::filesystem;
  // Both numbers may since have gone to others, so the file is identified before it is opened.
  const std::string process = std::to_string(handle.process);
  const fs::path theirs = "/proc/" + process + "/fd/" + std::to_string(handle.descriptor);
  const int found = open(theirs.c_str(), O_PATH | O_CLOEXEC);
  check(found >= 0 || errno == ENOENT || errno == ESRCH, "mapdev cannot open what was shared");
  const fs::path ours = "/proc/self/fd/" + std::to_string(found);
  std::error_code ignored;
  const bool is_it =
      fs::read_symlink(ours, ignored) == "/memfd:" + shared_file_name(token_) + " (deleted)";
  descriptor_ = is_it ? open(ours.c_str(), O_RDWR | O_CLOEXEC) : -1;
  if (found >= 0) close(found);
  if (!is_it) {
    throw std::runtime_error("invalid resource handle: process " + process +
                             " has ended, or has deleted the event that it shared. As with CUDA, "
                             "the sender must wait until a tensor or an event has been received.");
  }
  check(descriptor_ >= 0, "mapdev cannot open what was shared");
  NotInherited::add(descriptor_);
}

SharedFile::~SharedFile() {
  NotInherited::remove(descriptor_);
  close(descriptor_);
}

SharedFile::Handle SharedFile::handle() const { return {getpid(), descriptor_, token_}; }

uint64_t SharedFile::load(size_t offset) const {
  uint64_t word = 0;
  check(pread(descriptor_, &word, sizeof word, offset) >= 0, "mapdev cannot read shared memory");
  return word;
}

void SharedFile::store(size_t offset, uint64_t word) {
  write(offset, std::as_bytes(std::span(&word, 1)));
}

void SharedFile::write(size_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    check(written >= 0 || errno == EINTR, "mapdev cannot write shared memory");
    if (written > 0) offset += written, bytes = bytes.subspan(written);
  }
}

void SharedFile::map(size_t offset, std::span<std::byte> place) {
  check(mmap(place.data(), place.size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
             descriptor_, offset) != MAP_FAILED,
        "mapdev cannot map shared memory");
  madvise(place.data(), place.size(), MADV_DONTFORK);
}

void SharedFile::discard(size_t offset, size_t bytes) {
  fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
}

bool SharedFile::try_lock(size_t offset, Lock kind) {
  flock request = lock_of_byte(offset, kind == Lock::Shared ? F_RDLCK : F_WRLCK);
  if (fcntl(descriptor_, F_OFD_SETLK, &request) == 0) return true;
  check(errno == EAGAIN || errno == EACCES, "mapdev cannot lock shared memory");
  return false;
}

void SharedFile::unlock(size_t offset) {
  flock request = lock_of_byte(offset, F_UNLCK);
  fcntl(descriptor_, F_OFD_SETLK, &request);
}

bool SharedFile::is_locked_by_another(size_t offset) const {
  flock request = lock_of_byte(offset, F_WRLCK);
  check(fcntl(descriptor_, F_OFD_GETLK, &request) == 0, "mapdev cannot test a lock");
  return request.l_type != F_UNLCK;
}

}  // namespace mapdev::driver::os
