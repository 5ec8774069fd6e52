#include "tools/npz.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include "base/files.h"
#include "tools/npy.h"
#include "tools/write_file.h"
#include "tools/zip/zip.h"

namespace camshaft {
namespace {

constexpr std::string_view kSuffix = ".npy";

}  // namespace

std::string name_in_npz(const std::string& name) {
  return name.substr(std::min(name.find_first_not_of('/'), name.size()));
}

NamedValues read_npz(const std::string& path) {
  const SharedBytes file = map_file(path);
  if (!file.bytes.starts_with("PK")) throw Error(path + " is not a .npz file", "write it with numpy.savez()");
  NamedValues values;
  read_zip(file.bytes, "read " + path, [&](ZipEntry entry) {
    if (entry.name.ends_with(kSuffix)) entry.name.resize(entry.name.size() - kSuffix.size());
    values[entry.name] = decode_npy(entry.bytes, fmt::format("\"{}\" in {}", entry.name, path));
  });
  return values;
}

void write_npz(const std::string& path, std::span<const NamedTensor> tensors) {
  write_file(path, make_zip(tensors.size(), "write " + path, [&](size_t i) {
               const auto& [name, tensor] = tensors[i];
               return ZipEntry{fmt::format("{}{}", name_in_npz(name), kSuffix), encode_npy(tensor)};
             }));
}

}  // namespace camshaft
