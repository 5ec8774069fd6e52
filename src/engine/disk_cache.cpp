#include "engine/disk_cache.h"

#include <camshaft/error.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"

namespace camshaft {
namespace {

/// What an entry's file starts with. It covers the key, so an entry under another's name is refused too.
std::string seal(std::string_view key, std::string_view bytes) { return fingerprint(key) + fingerprint(bytes); }
constexpr size_t kSealBytes = 64;

constexpr uint64_t kBlockBytes = 4096;

/// Most entries are smaller than a block of the disk.
uint64_t space_for(uint64_t file_bytes) { return (file_bytes / kBlockBytes + 1) * kBlockBytes; }

/// Listing a full folder takes seconds, so all its users share a tally: a file with a byte for each block stored since
/// the last listing. Adds `space` to it and gives the total, or nothing if that is not known.
std::optional<uint64_t> add_to_tally(const std::string& path, uint64_t space) {
  const bool is_new = access(path.c_str(), F_OK) != 0;
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
  if (file < 0) return std::nullopt;
  const std::string marks(space / kBlockBytes, '.');
  const off_t blocks = write(file, marks.data(), marks.size()) == std::ssize(marks) ? lseek(file, 0, SEEK_CUR) : -1;
  close(file);
  return is_new || blocks < 0 ? std::nullopt : std::optional(blocks * kBlockBytes);
}

/// Entries hold code, so the folders are the user's alone.
void make_folders(const std::string& path) {
  size_t end = 0;
  do {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  } while (end != std::string::npos);
}

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string folder_of_user() {
  if (const char* folder = std::getenv("CAMSHAFT_CACHE_DIR")) return folder;
  if (const auto base = environment("XDG_CACHE_HOME"); !base.empty()) return fmt::format("{}/camshaft", base);
  const std::string_view home = environment("HOME");
  return home.empty() ? "" : fmt::format("{}/.cache/camshaft", home);
}

uint64_t limit_of_user() {
  const std::string_view text = environment("CAMSHAFT_CACHE_LIMIT_MB");
  if (text.empty()) return DiskCache::kDefaultLimitBytes;
  uint32_t mebibytes = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), mebibytes);
  if (error == std::errc() && end == text.end()) return uint64_t{mebibytes} << 20;
  log_message(LogLevel::kWarning, fmt::format("ignoring CAMSHAFT_CACHE_LIMIT_MB={}: give a whole number", text));
  return DiskCache::kDefaultLimitBytes;
}

/// An entry, or the temporary file of one. The folder may hold the user's own files too.
bool is_ours(std::string_view name) {
  constexpr size_t kDigits = kSealBytes / 2;
  if (name.find_first_not_of("0123456789abcdef") != kDigits) return false;
  name.remove_prefix(kDigits);
  return name == ".plan" || (name.starts_with(".plan.") && name.ends_with(".partial"));
}

struct StoredFile {
  std::filesystem::path path;
  uint64_t bytes;
  std::pair<time_t, int64_t> last_use;
};

std::vector<StoredFile> files_in(const std::string& folder) {
  std::vector<StoredFile> files;
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error), end; !error && file != end; file.increment(error)) {
    struct stat status {};
    if (!is_ours(file->path().filename().native()) || lstat(file->path().c_str(), &status) != 0) continue;
    files.push_back({file->path(), space_for(status.st_size), {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
  }
  return files;
}

}  // namespace

DiskCache::DiskCache(std::string folder, uint64_t limit_bytes)
    : folder_(std::move(folder)), limit_bytes_(limit_bytes) {}

DiskCache DiskCache::of_user() { return DiskCache(folder_of_user(), limit_of_user()); }

bool DiskCache::is_writable() const {
  if (folder_.empty()) return false;
  make_folders(folder_);
  return access((folder_ + "/").c_str(), W_OK | X_OK) == 0;
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  const std::string path = path_of(key);
  if (folder_.empty() || access(path.c_str(), R_OK) != 0) return std::nullopt;
  try {
    const SharedBytes file = map_file(path);
    if (file.bytes.size() >= kSealBytes) {
      const std::string_view bytes = file.bytes.substr(kSealBytes);
      if (file.bytes.starts_with(seal(key, bytes))) {
        utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // Marks it as used, if the folder can be written.
        return std::string(bytes);
      }
    }
    log_message(LogLevel::kInfo, fmt::format("ignoring the damaged cache entry {}", path));
  } catch (const Error& error) {
    log_message(LogLevel::kDebug, error.what());
  }
  return std::nullopt;
}

void DiskCache::store(std::string_view key, std::string_view bytes) const {
  const uint64_t space = space_for(kSealBytes + bytes.size());
  if (folder_.empty() || space > limit_bytes_ / 2) return;
  if (access(folder_.c_str(), F_OK) != 0) make_folders(folder_);
  try {
    AtomicFile file(path_of(key));
    file.write(seal(key, bytes));
    file.write(bytes);
    file.commit(/*durable=*/false);
  } catch (const Error& error) {
    log_message(LogLevel::kDebug, error.what());
    return;
  }
  // Trimming leaves room below the limit, so that it is seldom needed. A changed limit starts a tally of its own.
  const uint64_t room = limit_bytes_ / 8;
  const std::string tally = fmt::format("{}/.tally-{}", folder_, limit_bytes_);
  if (const std::optional<uint64_t> stored = add_to_tally(tally, space); stored && *stored <= room) return;
  std::error_code ignored;
  std::filesystem::resize_file(tally, 0, ignored);
  trim_to(limit_bytes_ - room);
}

void DiskCache::trim_to(uint64_t bytes) const {
  std::vector<StoredFile> files = files_in(folder_);
  std::ranges::sort(files, std::greater(), &StoredFile::last_use);
  uint64_t total = 0;
  for (const StoredFile& file : files) {
    total += file.bytes;
    if (total > bytes) unlink(file.path.c_str());
  }
}

std::string DiskCache::path_of(std::string_view key) const {
  return fmt::format("{}/{}.plan", folder_, fingerprint(key));
}

}  // namespace camshaft
