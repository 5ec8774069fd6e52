#include "engine_cache.h"

#include <camshaft/error.h>
#include <camshaft/version.h>
#include <fmt/format.h>

#include <filesystem>

#include "base/hash.h"
#include "base/text.h"
#include "onnx/protobuf.h"
#include "tools/quantize/quantizer.h"

namespace camshaft::ort {
namespace {

/// The profiles speak of the whole model, of whose inputs a part may have only some.
BuildOptions narrowed_to(const GraphSyntax& graph, BuildOptions build) {
  std::set<std::string> inputs;
  for (const ValueSyntax& input : graph.inputs) inputs.insert(input.name);
  for (ShapeHint& hint : build.shapes) {
    std::erase_if(hint, [&](const auto& entry) { return !inputs.contains(entry.first); });
  }
  std::erase(build.shapes, ShapeHint());
  return build;
}

/// The weights are part of it, so a retrained model never meets a stale engine.
std::string cache_key(const std::string& onnx, const BuildOptions& build, Device device) {
  std::string key = fmt::format("{} {} {} {} {}", fingerprint(onnx), version(), device.is_cpu() ? "cpu" : "cuda",
                                name_of(build.precision), build.effort);
  for (const ShapeHint& hint : build.shapes) {
    key += ';';
    for (const auto& [name, shape] : hint) key += fmt::format(" {}:{}", name, join(shape, "x"));
  }
  return fingerprint(key);
}

}  // namespace

Engine load_or_build(const ModelSyntax& model, Device device, const ProviderOptions& options,
                     const std::function<void(const std::string&)>& warn) {
  const std::string onnx = write_model(model);
  const BuildOptions build = narrowed_to(model.graph, options.build);
  const RuntimeOptions runtime{.device = device};
  const auto build_engine = [&] {
    if (build.precision != Precision::kInt8) return Engine::build_from_bytes(onnx, build, runtime);
    return build_calibrated(ModelSource{.bytes = onnx}, build, {.cache = options.calibration_cache}, runtime).engine;
  };
  if (!options.cache_folder) return build_engine();

  const std::string path = fmt::format("{}/{}_{}.engine", *options.cache_folder, options.cache_prefix,
                                       cache_key(onnx + options.calibration_cache, build, device));
  try {
    if (std::filesystem::exists(path)) return Engine::load(path, runtime);
  } catch (const std::runtime_error& error) {
    warn(fmt::format("building again, because the cached engine is unusable: {}", error.what()));
  }
  Engine engine = build_engine();
  try {
    std::filesystem::create_directories(*options.cache_folder);
    engine.save(path);
  } catch (const std::runtime_error& error) {
    warn(fmt::format("the engine was not cached: {}", error.what()));
  }
  return engine;
}

}  // namespace camshaft::ort
