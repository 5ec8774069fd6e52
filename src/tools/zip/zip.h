// Zip archives in memory. Errors begin with "cannot `action`".
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace camshaft {

/// The most that deflate can achieve. An entry that claims more is lying about its size.
constexpr uint64_t kMaxCompressionRatio = 1032;

struct ZipEntry {
  std::string name;
  std::string bytes;
};

/// Calls `take` with each entry, which may be stored or deflated.
void read_zip(std::string_view archive, const std::string& action, const std::function<void(ZipEntry)>& take);

/// Stores `count` entries without compression. They are made one at a time, so that miniz need not hold them all.
std::string make_zip(size_t count, const std::string& action, const std::function<ZipEntry(size_t)>& make_entry);

}  // namespace camshaft
