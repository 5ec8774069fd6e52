#include "tools/source_files.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <filesystem>

#include "engine/engine_file.h"

namespace camshaft {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> external_files_of(const ModelSource& model) {
  std::error_code ignored;
  try {
    // A pipe can be read only once.
    if (!model.path.empty() && (!fs::is_regular_file(model.path, ignored) || is_engine_file(model.path))) return {};
    if (!model.path.empty()) return list_external_files(map_file(model.path).bytes, ExternalData::beside(model.path));
    if (model.data_folder.empty()) return {};
    return list_external_files(model.bytes, ExternalData::in_folder(model.data_folder));
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::vector<SourceFile> files_of(const ModelSource& model) {
  std::vector<SourceFile> files;
  if (!model.path.empty()) files.push_back({model.path, "the model"});
  for (const std::string& path : external_files_of(model)) files.push_back({path, "the model's weights"});
  return files;
}

void refuse_to_replace(const std::string& output, std::span<const SourceFile> sources) {
  std::error_code ignored;
  if (!fs::is_regular_file(output, ignored)) return;
  for (const auto& [path, role] : sources) {
    if (!fs::equivalent(output, path, ignored)) continue;
    throw Error(fmt::format("the output {} would overwrite {}{}", output, role, path == output ? "" : ", " + path),
                "name another file");
  }
}

}  // namespace camshaft
