#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace camshaft {

/// Bytes kept by key, a file each, between processes. It never fails: an entry that is damaged counts as absent, and
/// one that cannot be written is dropped. Any number of threads and processes may share a folder.
class DiskCache {
 public:
  static constexpr uint64_t kDefaultLimitBytes = uint64_t{2} << 30;

  /// With no folder, it keeps nothing. Beyond the limit, the entries that have gone longest unused are removed.
  explicit DiskCache(std::string folder, uint64_t limit_bytes = kDefaultLimitBytes);
  /// In CAMSHAFT_CACHE_DIR, or else in camshaft/ under XDG_CACHE_HOME or ~/.cache, within CAMSHAFT_CACHE_LIMIT_MB.
  static DiskCache of_user();

  /// Another in a folder inside this one's, with a limit of its own of the same size.
  DiskCache inner(std::string_view name) const {
    return DiskCache(folder_.empty() ? "" : folder_ + "/" + std::string(name), limit_bytes_);
  }

  const std::string& folder() const { return folder_; }
  bool is_writable() const;

  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view bytes) const;

 private:
  std::string path_of(std::string_view key) const;
  void trim_to(uint64_t bytes) const;

  std::string folder_;
  uint64_t limit_bytes_;
};

}  // namespace camshaft
