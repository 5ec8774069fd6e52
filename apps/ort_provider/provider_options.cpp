#include "provider_options.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "base/text.h"
#include "calibration_table.h"
#include "tools/optimization_level.h"
#include "tools/shape_text.h"

namespace camshaft::ort {
namespace {

/// These steer how TensorRT builds or what it logs, or ask for what Camshaft does anyway.
constexpr const char* kHints =
    "trt_auxiliary_streams trt_build_heuristics_enable trt_context_memory_sharing_enable trt_cuda_graph_enable "
    "trt_detailed_build_log trt_dla_core trt_dump_subgraphs trt_engine_hw_compatible trt_force_sequential_engine_build "
    "trt_force_timing_cache trt_layer_norm_fp32_fallback trt_max_partition_iterations trt_max_workspace_size "
    "trt_preview_features trt_sparsity_enable trt_tactic_sources trt_timing_cache_enable trt_timing_cache_path";

struct Unsupported {
  const char* flag;
  const char* companions;  ///< Options that mean nothing without the flag.
  const char* consequence;
};

constexpr Unsupported kUnsupported[] = {
    {"trt_dla_enable", "", "nothing runs on a DLA"},
    {"trt_dump_ep_context_model", "trt_ep_context_file_path trt_ep_context_embed_mode",
     "no context model is written; use trt_engine_cache_enable"},
    {"trt_weight_stripped_engine_enable", "trt_onnx_model_folder_path", "cached engines hold their weights"},
    {"trt_engine_decryption_enable", "trt_engine_decryption_lib_path", "cached engines are not encrypted"},
};

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream >> std::ws, item, separator);) {
    item.erase(item.find_last_not_of(' ') + 1);
    if (!item.empty()) items.push_back(item);
  }
  return items;
}

std::string variable_for(const std::string& option) {
  if (option == "trt_engine_cache_path") return "ORT_TENSORRT_CACHE_PATH";
  if (option == "trt_engine_cache_prefix") return "ORT_TENSORRT_CACHE_PREFIX";
  std::string name = option.substr(option.find('_'));
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  return "ORT_TENSORRT" + name;
}

std::optional<int64_t> whole_number(const std::string& text) {
  int64_t number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end && number >= 0 ? std::optional(number) : std::nullopt;
}

[[noreturn]] void refuse(const std::string& option, const std::string& value, std::string_view wanted) {
  throw Error(fmt::format("the option {} cannot be \"{}\"", option, value), fmt::format("give {}", wanted));
}

/// Hands out each option once, so that those left over are the unknown ones.
class OptionReader {
 public:
  explicit OptionReader(std::map<std::string, std::string> given) : unread_(std::move(given)) {}

  const std::map<std::string, std::string>& unread() const { return unread_; }

  std::string text(const std::string& option) {
    if (auto entry = unread_.extract(option)) return std::move(entry.mapped());
    const char* value = option.starts_with("trt_") ? std::getenv(variable_for(option).c_str()) : nullptr;
    return value != nullptr ? value : "";
  }

  bool flag(const std::string& option) {
    const std::string value = text(option);
    if (value == "True" || value == "true" || value == "1") return true;
    if (value == "False" || value == "false" || value == "0" || value.empty()) return false;
    refuse(option, value, "True or False");
  }

  int64_t number(const std::string& option, int64_t fallback) {
    const std::string value = text(option);
    if (value.empty()) return fallback;
    if (const auto number = whole_number(value)) return *number;
    refuse(option, value, "a whole number, 0 or more");
  }

  /// Reads "a:1x3x8x8,b:1x77". A name that comes again starts another profile.
  std::vector<ShapeHint> profiles(const std::string& option) {
    constexpr std::string_view kForm = "names and shapes, such as image:1x3x224x224,tokens:1x77";
    std::vector<ShapeHint> profiles;
    std::map<std::string, size_t> times_seen;
    for (const std::string& item : split(text(option), ',')) {
      const size_t colon = item.rfind(':');
      if (colon == std::string::npos) refuse(option, item, kForm);
      const std::string name = item.substr(0, colon);
      const size_t profile = times_seen[name]++;
      if (profile == profiles.size()) profiles.emplace_back();
      try {
        profiles[profile][name] = parse_shape(item.substr(colon + 1));
      } catch (const Error&) {
        refuse(option, item, kForm);
      }
    }
    return profiles;
  }

 private:
  std::map<std::string, std::string> unread_;
};

BuildOptions read_build_options(OptionReader& reader) {
  BuildOptions build{.precision = Precision::kTf32, .shapes = reader.profiles("trt_profile_opt_shapes")};
  if (reader.flag("trt_bf16_enable")) build.precision = Precision::kBf16;
  if (reader.flag("trt_fp16_enable")) build.precision = Precision::kFp16;
  build.effort = effort_of_level(reader.number("trt_builder_optimization_level", 3));
  // An engine takes every shape, so the bounds need only be well formed.
  reader.profiles("trt_profile_min_shapes");
  reader.profiles("trt_profile_max_shapes");
  return build;
}

std::vector<std::string> remarks_on_the_rest(OptionReader& reader) {
  std::vector<std::string> remarks;
  for (const auto& [flag, companions, consequence] : kUnsupported) {
    if (reader.flag(flag)) remarks.push_back(fmt::format("{} is not supported: {}", flag, consequence));
    for (const std::string& companion : split(companions, ' ')) reader.text(companion);
  }
  std::vector<std::string> hints = split(kHints, ' ');
  std::erase_if(hints, [&](const std::string& hint) { return reader.text(hint).empty(); });
  if (!hints.empty()) remarks.push_back(fmt::format("note: Camshaft has no use for {}", join(hints)));
  for (const auto& entry : reader.unread()) {
    remarks.push_back(fmt::format("the option {} is unknown, and has no effect", entry.first));
  }
  return remarks;
}

}  // namespace

ProviderOptions read_provider_options(std::map<std::string, std::string> given) {
  given.erase("device_id");                // ONNX Runtime has chosen the device by it.
  given.erase("has_user_compute_stream");  // The address says as much.
  OptionReader reader(std::move(given));
  ProviderOptions options{.build = read_build_options(reader)};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): options are texts, so the stream comes as a number.
  options.stream = reinterpret_cast<void*>(reader.number("user_compute_stream", 0));

  const std::string folder = reader.text("trt_engine_cache_path");
  const std::string prefix = reader.text("trt_engine_cache_prefix");
  if (reader.flag("trt_engine_cache_enable")) options.cache_folder = folder.empty() ? "." : folder;
  options.cache_prefix = prefix.empty() ? "camshaft" : prefix;

  options.fewest_nodes = static_cast<size_t>(reader.number("trt_min_subgraph_size", 1));
  for (const std::string& name : split(reader.text("trt_op_types_to_exclude"), ',')) {
    options.excluded_operators.insert(name);
  }
  options.plugins = split(reader.text("trt_extra_plugin_lib_paths"), ';');
  const bool wants_int8 = reader.flag("trt_int8_enable");
  const std::string table = reader.text("trt_int8_calibration_table_name");
  const bool is_native = reader.flag("trt_int8_use_native_calibration_table");
  options.remarks = remarks_on_the_rest(reader);
  if (wants_int8 && table.empty()) {
    options.remarks.emplace_back("note: with no calibration table, only the model's own Q/DQ nodes give int8 layers");
  } else if (wants_int8) {
    options.calibration_cache = read_calibration_table(std::filesystem::path(folder) / table, is_native);
    options.build.precision = Precision::kInt8;
  }
  return options;
}

}  // namespace camshaft::ort
