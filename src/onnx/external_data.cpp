#include "onnx/external_data.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

namespace camshaft {
namespace {

namespace fs = std::filesystem;

/// Empty if nothing is there.
fs::path real_path(const fs::path& path) {
  std::error_code error;
  return fs::canonical(path.empty() ? fs::path(".") : path, error);
}

bool climbs_out(const fs::path& relative) { return relative.empty() || *relative.begin() == ".."; }

[[noreturn]] void fail_outside(const std::string& location) {
  throw Error(fmt::format("the external data file \"{}\" is outside the model's folder, which ONNX forbids", location),
              "save the model again with its weights beside it: onnx.save(model, path, save_as_external_data=True)");
}

/// Part of a mapped file, whose pages leave the process when its last user goes. A weight that has been transposed or
/// converted then takes memory once, though others keep the file mapped.
SharedBytes released_after_use(const SharedBytes& part) {
  const auto release = [part](const void* /*start*/) { release_mapped_pages(part.bytes); };
  return {part.bytes, std::shared_ptr<const void>(part.bytes.data(), release)};
}

}  // namespace

ExternalData ExternalData::in_folder(const std::string& folder) {
  ExternalData data;
  const fs::path real = real_path(folder);
  if (real.empty()) throw Error(fmt::format("the folder \"{}\" for external data does not exist", folder));
  data.folders_.push_back(real);
  return data;
}

ExternalData ExternalData::beside(const std::string& model_path) {
  ExternalData data = in_folder(fs::path(model_path).parent_path());
  if (const fs::path target = real_path(model_path); !target.empty()) data.folders_.push_back(target.parent_path());
  return data;
}

std::string ExternalData::resolve(const std::string& location) const {
  if (folders_.empty()) {
    throw Error(
        fmt::format("the model keeps weights in the external data file \"{}\", but was given as bytes", location),
        "pass the model's path instead");
  }
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.is_absolute() || climbs_out(relative) || location.find('\0') != std::string::npos)
    fail_outside(location);
  for (const std::string& folder : folders_) {
    const fs::path target = real_path(folder / relative);
    if (target.empty()) continue;
    const auto holds_target = [&](const std::string& root) { return !climbs_out(target.lexically_relative(root)); };
    if (std::ranges::none_of(folders_, holds_target)) fail_outside(location);
    return target;
  }
  throw Error(fmt::format(R"(the external data file "{}" is not in "{}")", location, folders_.front()),
              "copy it beside the model: it holds the model's weights");
}

SharedBytes ExternalData::read(const std::string& name, const std::string& location, uint64_t offset, uint64_t size) {
  auto file = files_.find(location);
  if (file == files_.end()) {
    const std::string path = resolve(location);
    file = files_.emplace(location, map_file(path)).first;
    paths_.push_back(path);
  }
  const std::string_view bytes = file->second.bytes;
  if (offset > bytes.size() || size > bytes.size() - offset) {
    throw Error(fmt::format(R"(tensor "{}" needs {} bytes at offset {} of "{}", which holds only {})", name, size,
                            offset, location, bytes.size()),
                "the file is truncated or belongs to another model: copy or download it again");
  }
  return released_after_use({bytes.substr(offset, size), file->second.owner});
}

}  // namespace camshaft
