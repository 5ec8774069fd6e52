#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace camshaft {

/// Read-only bytes, alive as long as `owner` is.
struct SharedBytes {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

/// Maps a whole file. Fails with the path and the system's reason.
SharedBytes map_file(const std::string& path);

/// If `bytes` lie in a file that map_file() mapped, stops counting them against this process's memory. They are read
/// again when they are next touched.
void release_mapped_pages(std::string_view bytes);

/// Writes beside `path` and renames on commit(), so that a failure leaves no partial file and harms no existing one.
/// A path that is not a regular file, such as /dev/stdout, is written in place.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  size_t bytes_written() const { return bytes_written_; }
  /// Unless `durable`, a power cut may leave the file empty or cut short, which suits checksummed caches only.
  void commit(bool durable = true);

 private:
  std::string path_;
  std::string temporary_path_;
  int descriptor_ = -1;
  size_t bytes_written_ = 0;
};

}  // namespace camshaft
