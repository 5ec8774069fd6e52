#include "tools/input_files.h"

#include <camshaft/error.h>
#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "onnx/protobuf.h"
#include "tools/npy.h"
#include "tools/npz.h"

namespace camshaft {
namespace {

NamedTensor read_tensor(const std::string& path, const FileObserver& on_read) {
  on_read(path);
  if (path.ends_with(".pb")) {
    std::vector<std::string> external_files;
    NamedTensor tensor = read_tensor_file(path, external_files);
    std::ranges::for_each(external_files, on_read);
    return tensor;
  }
  if (path.ends_with(".npz")) throw Error(path + " holds several arrays", "pass it with --inputs");
  return {"", decode_npy(map_file(path).bytes, path)};
}

bool has_suffix(const std::filesystem::path& path, const char* suffix) {
  return strcasecmp(path.extension().c_str(), suffix) == 0;
}

bool has_input(std::span<const IoSpec> inputs, std::string_view name) {
  return std::any_of(inputs.begin(), inputs.end(), [&](const IoSpec& input) { return input.name == name; });
}

/// Both a name and a path may hold '=', so the model's names decide where an option splits.
size_t find_separator(const std::string& option, std::span<const IoSpec> inputs) {
  for (size_t at = option.find('='); at != std::string::npos; at = option.find('=', at + 1)) {
    if (has_input(inputs, option.substr(0, at))) return at;
  }
  std::error_code ignored;
  return std::filesystem::exists(option, ignored) ? std::string::npos : option.find('=');
}

NamedValues read_folder(const std::filesystem::path& folder, std::span<const IoSpec> inputs,
                        const FileObserver& on_read, std::string_view role) {
  NamedValues values;
  std::error_code ignored;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string by_name = fmt::format("{}/{}.npy", folder.string(), inputs[i].name);
    const std::string by_position = folder / fmt::format("{}_{}.pb", role, i);
    if (std::filesystem::exists(by_name, ignored)) {
      values[inputs[i].name] = read_tensor(by_name, on_read).tensor;
    } else if (std::filesystem::exists(by_position, ignored)) {
      const auto [name, tensor] = read_tensor(by_position, on_read);
      values[has_input(inputs, name) ? name : inputs[i].name] = tensor;
    }
  }
  if (values.empty() && !inputs.empty()) {
    throw Error(fmt::format("the folder {} holds none of the model's {}s", folder.string(), role),
                fmt::format("name the files as {}.npy or {}_0.pb", inputs[0].name, role));
  }
  return values;
}

NamedValues read_archive(const std::string& path, std::span<const IoSpec> inputs) {
  NamedValues values = read_npz(path);
  for (const IoSpec& input : inputs) {
    const std::string stored = name_in_npz(input.name);
    if (values.contains(input.name) || has_input(inputs, stored)) continue;
    if (auto entry = values.extract(stored)) values[input.name] = std::move(entry.mapped());
  }
  return values;
}

}  // namespace

void read_input_option(const std::string& option, std::span<const IoSpec> inputs, NamedValues& values,
                       const FileObserver& on_read) {
  const size_t separator = find_separator(option, inputs);
  auto [name, tensor] = read_tensor(separator == std::string::npos ? option : option.substr(separator + 1), on_read);
  if (separator != std::string::npos) {
    name = option.substr(0, separator);
  } else if (inputs.size() == 1) {
    name = inputs[0].name;
  } else if (name.empty() && std::ranges::count(inputs, false, &IoSpec::is_optional) == 1) {
    name = std::ranges::find(inputs, false, &IoSpec::is_optional)->name;
  } else if (name.empty()) {
    throw Error(fmt::format("the model has {} inputs, and {} is not given a name", inputs.size(), option),
                "write NAME=FILE");
  }
  values[name] = std::move(tensor);
}

NamedValues read_input_set(const std::string& path, std::span<const IoSpec> inputs, const FileObserver& on_read,
                           std::string_view role) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return read_folder(path, inputs, on_read, role);
  on_read(path);
  return read_archive(path, inputs);
}

std::vector<std::string> list_samples(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::filesystem::path& path = entry.path();
    if (path.filename().string().starts_with('.')) continue;
    if (has_suffix(path, ".npz") || has_suffix(path, ".npy") || entry.is_directory(error)) paths.push_back(path);
  }
  if (paths.empty()) {
    throw Error(error ? fmt::format("cannot list {}: {}", folder, error.message()) : folder + " holds no samples",
                "give a folder with a .npz or .npy file for each");
  }
  std::ranges::sort(paths);
  return paths;
}

NamedValues read_sample(const std::string& path, std::span<const IoSpec> inputs, const FileObserver& on_read) {
  if (!has_suffix(path, ".npy")) return read_input_set(path, inputs, on_read);
  NamedValues values;
  read_input_option(path, inputs, values, on_read);
  return values;
}

}  // namespace camshaft
