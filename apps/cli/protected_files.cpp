#include "protected_files.h"

#include <fmt/format.h>
#include <link.h>

#include <filesystem>
#include <vector>

#include "command.h"
#include "tools/source_files.h"

namespace camshaft::cli {
namespace {

namespace fs = std::filesystem;

struct Declared {
  std::vector<SourceFile> sources;
  /// Listing a model's files takes reading it, which only an output that exists calls for.
  std::vector<std::string> unlisted_models;
  std::vector<std::string> outputs;
};

Declared& declared() {
  static Declared files;
  return files;
}

fs::path resolved(const std::string& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

}  // namespace

void protect_file(const std::string& path, const std::string& role) {
  const SourceFile& source = declared().sources.emplace_back(SourceFile{path, role});
  for (const std::string& output : declared().outputs) as_usage([&] { refuse_to_replace(output, {&source, 1}); });
}

void protect_model(const std::string& path) {
  declared().unlisted_models.push_back(path);
  for (const std::string& output : declared().outputs) refuse_to_replace_sources(output);
}

void protect_loaded_libraries() {
  std::vector<std::string> paths;
  const auto add = [](dl_phdr_info* library, size_t /*size*/, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &paths);
  for (const std::string& path : paths) protect_file(path, "a library that is in use");
}

void reserve_output(const std::string& path) {
  refuse_to_replace_sources(path);
  std::error_code ignored;
  if (fs::is_other(path, ignored)) return;
  const fs::path target = resolved(path);
  for (const std::string& other : declared().outputs) {
    if (target.empty() || target != resolved(other)) continue;
    throw UsageError(fmt::format("two outputs would be written to {}", path), "name another file for one of them");
  }
  declared().outputs.push_back(path);
}

void refuse_to_replace_sources(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return;
  for (const std::string& model : std::exchange(declared().unlisted_models, {})) {
    for (const SourceFile& file : files_of({.path = model})) declared().sources.push_back(file);
  }
  as_usage([&] { refuse_to_replace(path, declared().sources); });
}

}  // namespace camshaft::cli
