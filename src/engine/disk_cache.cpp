#include "engine/disk_cache.h"

#include <camshaft/error.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"

namespace camshaft {
namespace {

/// What an entry's file starts with. It covers the key, so an entry under another's name is refused too.
std::string seal(std::string_view key, std::string_view bytes) { return fingerprint(key) + fingerprint(bytes); }
constexpr size_t kSealBytes = 64;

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

}  // namespace

DiskCache DiskCache::of_user() {
  if (const char* folder = std::getenv("CAMSHAFT_CACHE_DIR")) return DiskCache(folder);
  if (const auto base = environment("XDG_CACHE_HOME"); !base.empty())
    return DiskCache(fmt::format("{}/camshaft", base));
  const std::string_view home = environment("HOME");
  return DiskCache(home.empty() ? "" : fmt::format("{}/.cache/camshaft", home));
}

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
      if (file.bytes.starts_with(seal(key, bytes))) return std::string(bytes);
    }
    log_message(LogLevel::kInfo, fmt::format("ignoring the damaged cache entry {}", path));
  } catch (const Error& error) {
    log_message(LogLevel::kDebug, error.what());
  }
  return std::nullopt;
}

void DiskCache::store(std::string_view key, std::string_view bytes) const {
  if (folder_.empty()) return;
  if (access(folder_.c_str(), F_OK) != 0) make_folders(folder_);
  try {
    AtomicFile file(path_of(key));
    file.write(seal(key, bytes));
    file.write(bytes);
    file.commit(/*durable=*/false);
  } catch (const Error& error) {
    log_message(LogLevel::kDebug, error.what());
  }
}

std::string DiskCache::path_of(std::string_view key) const {
  return fmt::format("{}/{}.plan", folder_, fingerprint(key));
}

}  // namespace camshaft
