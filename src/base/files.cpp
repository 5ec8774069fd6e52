#include "base/files.h"

#include <camshaft/error.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <system_error>
#include <utility>

#include "base/mappings.h"
#include "base/text.h"

namespace camshaft {
namespace {

[[noreturn]] void fail_on(std::string_view action, const std::string& path, int code = errno) {
  throw Error(fmt::format("cannot {} \"{}\": {}", action, path, std::generic_category().message(code)));
}

struct OpenFile {
  int descriptor;
  ~OpenFile() {
    if (descriptor >= 0) close(descriptor);
  }
};

/// For pipes, which cannot be mapped.
SharedBytes read_to_end(int descriptor, const std::string& path) {
  auto contents = std::make_shared<std::string>();
  char block[1 << 16];
  while (const ssize_t count = read(descriptor, block, sizeof(block))) {
    if (count < 0 && errno != EINTR) fail_on("read", path);
    if (count > 0) contents->append(block, count);
  }
  return {*contents, contents};
}

/// Calls `create` with names beside `path` until one is new. Empty, with errno set, if it fails for another reason.
std::string create_temporary(const std::string& path, const std::function<bool(const char*)>& create) {
  static std::atomic<int> counter;
  while (true) {
    std::string name = fmt::format("{}.{}-{}.partial", path, getpid(), counter++);
    if (create(name.c_str())) return name;
    if (errno != EEXIST) return {};
  }
}

std::string link_to(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

/// A file in the folder of `path` that vanishes if the process is killed, or -1 where the system has no such files.
int open_unnamed(const std::string& path, mode_t mode) {
  const std::string folder = path.substr(0, path.rfind('/') + 1) + ".";
  OpenFile file{open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode)};
  const bool can_be_named = file.descriptor >= 0 && access(link_to(file.descriptor).c_str(), F_OK) == 0;
  return can_be_named ? std::exchange(file.descriptor, -1) : -1;
}

bool is_regular(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

}  // namespace

SharedBytes map_file(const std::string& path) {
  const OpenFile file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat status {};
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0) fail_on("read", path);
  if (S_ISFIFO(status.st_mode)) return read_to_end(file.descriptor, path);
  if (!S_ISREG(status.st_mode)) fail_on("read", path, S_ISDIR(status.st_mode) ? EISDIR : ENODEV);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* memory = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (memory == MAP_FAILED) fail_on("map", path);
  Mappings::all().add(memory, size);
  return {{static_cast<const char*>(memory), size}, {memory, [](void* start) { Mappings::all().unmap(start); }}};
}

void release_mapped_pages(std::string_view bytes) { Mappings::all().release(bytes); }

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat status {};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (!exists && (errno == ENAMETOOLONG || path_.empty())) fail_on("write", path_);
  if (exists && !S_ISREG(status.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // Renaming onto a link would replace the link instead of the file that it names.
    const std::unique_ptr<char, void (*)(void*)> target(realpath(path_.c_str(), nullptr), std::free);
    if (target) path_ = target.get();
    const mode_t mode = exists ? status.st_mode & 0777 : 0666;
    descriptor_ = open_unnamed(path_, mode);
    if (descriptor_ >= 0) return;
    temporary_path_ = create_temporary(path_, [&](const char* name) {
      descriptor_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
      return descriptor_ >= 0;
    });
  }
  if (descriptor_ < 0) fail_on("write", path_);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  bytes_written_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_on("write", path_);
    if (count > 0) bytes.remove_prefix(count);
  }
}

void AtomicFile::commit(bool durable) {
  const bool is_beside = is_regular(descriptor_);
  if (durable && is_beside && fsync(descriptor_) != 0) fail_on("write", path_);
  if (is_beside && temporary_path_.empty()) {
    // A link cannot replace a file, so the unnamed one takes a temporary name first.
    temporary_path_ = create_temporary(path_, [&](const char* name) {
      return linkat(AT_FDCWD, link_to(descriptor_).c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
    if (temporary_path_.empty()) fail_on("write", path_);
  }
  if (close(std::exchange(descriptor_, -1)) != 0) fail_on("write", path_);
  if (!temporary_path_.empty() && rename(temporary_path_.c_str(), path_.c_str()) != 0) fail_on("write", path_);
  temporary_path_.clear();
}

}  // namespace camshaft
