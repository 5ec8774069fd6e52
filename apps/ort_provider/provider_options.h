#pragma once

#include <camshaft/options.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace camshaft::ort {

struct ProviderOptions {
  BuildOptions build;
  std::string calibration_cache;  ///< Its text. If there is one, the engines are int8.
  void* stream = nullptr;         ///< The caller's cudaStream_t, or null for the default stream.
  std::optional<std::string> cache_folder;
  std::string cache_prefix;
  size_t fewest_nodes = 1;  ///< Smaller parts are left to other providers.
  std::set<std::string> excluded_operators;
  std::vector<std::string> plugins;
  std::vector<std::string> remarks;  ///< What the user should hear about options that have no effect.
};

/// Reads the options of ONNX Runtime's TensorRT provider, taking those that are not given from their ORT_TENSORRT_*
/// environment variables. Fails on a value that cannot be read.
ProviderOptions read_provider_options(std::map<std::string, std::string> given);

}  // namespace camshaft::ort
