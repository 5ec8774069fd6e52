#include "compat/trtexec_network.h"

#include <fmt/format.h>

#include <algorithm>

#include "tensorrt/plugin.h"

namespace camshaft::cli::trtexec {
namespace {

/// In the order of TensorFormat.
constexpr std::string_view kFormats[] = {"chw",    "chw2", "hwc8",       "chw4",     "chw16", "chw32", "dhwc8",
                                         "cdhw32", "hwc",  "dla_linear", "dla_hwc4", "hwc16", "dhwc"};

/// Such as "fp16:chw+hwc", or a format alone.
void apply(std::string_view text, tensorrt::NetworkTensor& tensor) {
  const size_t colon = text.find(':');
  if (colon != std::string_view::npos) tensor.bound_dtype = parse_type(text.substr(0, colon));
  tensor.allowed_formats = 0;
  for (const std::string_view format : split(text.substr(colon + 1), '+')) {
    const auto* const found = std::ranges::find(kFormats, format);
    if (found == std::end(kFormats))
      throw Error(fmt::format("\"{}\" is not a format", format), "give chw, hwc or dhwc");
    tensor.allowed_formats |= 1U << (found - std::begin(kFormats));
  }
}

/// One entry serves for all the tensors.
void apply_list(const Flags& flags, std::string_view flag, const std::vector<tensorrt::NetworkTensor*>& tensors) {
  const std::string listed = flags.text(flag);
  const std::vector<std::string_view> entries = split(listed, ',');
  if (entries.size() > 1 && entries.size() != tensors.size())
    throw Error(fmt::format("--{} has {} entries for {} tensors", flag, entries.size(), tensors.size()),
                "give one, or one for each");
  for (size_t i = 0; i < tensors.size() && !entries.empty(); ++i) apply(entries[i % entries.size()], *tensors[i]);
}

}  // namespace

DType parse_type(std::string_view name) {
  constexpr std::pair<std::string_view, DType> kTypes[] = {
      {"fp32", DType::kFloat32}, {"fp16", DType::kFloat16}, {"bf16", DType::kBFloat16}, {"fp8", DType::kFloat8E4M3FN},
      {"int4", DType::kInt4},    {"int8", DType::kInt8},    {"uint8", DType::kUInt8},   {"int32", DType::kInt32},
      {"int64", DType::kInt64},  {"bool", DType::kBool}};
  for (const auto& [known, dtype] : kTypes) {
    if (known == name) return dtype;
  }
  throw Error(fmt::format("\"{}\" is not a precision", name), "give fp32, fp16, bf16, int32 or int8");
}

std::unique_ptr<tensorrt::Network> network_from(const Flags& flags) {
  if (!flags.has("inputIOFormats") && !flags.has("outputIOFormats") && tensorrt::all_creators().empty()) return nullptr;
  auto network = std::make_unique<tensorrt::Network>(tensorrt::NetworkOptions{});
  network->parse_file(flags.text("onnx"));
  apply_list(flags, "inputIOFormats", network->inputs());
  apply_list(flags, "outputIOFormats", network->outputs());
  return network;
}

}  // namespace camshaft::cli::trtexec
