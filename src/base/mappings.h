#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <mutex>
#include <string_view>

namespace camshaft {

/// The files that are mapped now.
class Mappings {
 public:
  static Mappings& all();

  void add(void* start, size_t size);
  void unmap(void* start);
  bool holds(std::string_view bytes);
  /// Discards the pages of `bytes` if they lie in a mapped file. Any other memory would lose its contents.
  void release(std::string_view bytes);

 private:
  bool holds_while_locked(std::string_view bytes) const;

  std::mutex mutex_;
  std::map<char*, size_t, std::less<>> sizes_;
};

}  // namespace camshaft
