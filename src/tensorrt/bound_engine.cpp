#include "tensorrt/bound_engine.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <nlohmann/json.hpp>

#include "base/dtypes.h"
#include "base/text.h"
#include "tensorrt/plugin_calls.h"

namespace camshaft::tensorrt {
namespace {

using nvinfer1::TensorFormat;

TensorFormat format_of(const EngineNotes& notes, const std::string& name, size_t rank) {
  if (!notes.channels_last.contains(name)) return TensorFormat::kLINEAR;
  return rank == 4 ? TensorFormat::kHWC : rank == 5 ? TensorFormat::kDHWC : TensorFormat::kLINEAR;
}

}  // namespace

Engine BoundEngine::load(std::string_view bytes, std::optional<Device> device) {
  register_plugin_operators();
  return Engine::load_from_bytes(bytes, {.device = device});
}

BoundEngine::BoundEngine(Engine engine, const Log& log)
    : engine_(std::move(engine)),
      notes_(EngineNotes::read(engine_.build_options())),
      input_count_(static_cast<int>(engine_.inputs().size())) {
  static std::atomic<bool> has_told_of_cpu = false;
  if (engine_.device().is_cpu() && !has_told_of_cpu.exchange(true))
    log(LogLevel::kWarning, "No GPU is usable, so engines run on the CPU and take host addresses");
  for (const PluginIdentity& plugin : notes_.plugins) require_creator(plugin);
  if (notes_.profiles.empty()) notes_.profiles.emplace_back();
  for (const auto* side : {&engine_.inputs(), &engine_.outputs()}) {
    for (const IoSpec& spec : *side) {
      Shape shape;
      for (const Extent& extent : spec.shape.value_or(std::vector<Extent>())) shape.push_back(extent.size);
      tensors_.push_back({.name = spec.name,
                          .dtype = spec.dtype,
                          .is_input = side == &engine_.inputs(),
                          .is_shape_input = spec.is_read_on_host && is_integer(spec.dtype),
                          .format = format_of(notes_, spec.name, shape.size())});
      tensors_.back().shape = from_model(static_cast<int>(tensors_.size()) - 1, shape);
    }
  }
  for (int profile = 0; profile < profile_count(); ++profile) {
    for (const BoundTensor& tensor : tensors_)
      binding_names_.push_back(profile == 0 ? tensor.name : fmt::format("{} [profile {}]", tensor.name, profile));
  }
}

Engine BoundEngine::engine() const {
  const std::scoped_lock lock(mutex_);
  return engine_;
}

int64_t BoundEngine::refit_count() const {
  const std::scoped_lock lock(mutex_);
  return refit_count_;
}

void BoundEngine::replace(Engine refitted) {
  const std::scoped_lock lock(mutex_);
  std::swap(engine_, refitted);
  ++refit_count_;
}

int BoundEngine::find_binding(std::string_view name) const {
  const auto found = std::ranges::find(binding_names_, name);
  return found == binding_names_.end() ? -1 : static_cast<int>(found - binding_names_.begin());
}

int BoundEngine::index_of(std::string_view name) const {
  if (const int binding = find_binding(name); binding >= 0) return index_of(binding);
  throw Error(fmt::format("the engine has no tensor \"{}\"", name),
              "give one of " + join(tensors_, ", ", [](const BoundTensor& tensor) { return tensor.name; }));
}

int BoundEngine::index_of(int binding) const {
  if (binding >= 0 && binding < std::ssize(binding_names_)) return binding % static_cast<int>(tensors_.size());
  throw Error(fmt::format("the engine has no binding {}: it has {}", binding, binding_names_.size()));
}

const Bounds* BoundEngine::find_bounds(int index, int profile) const {
  if (profile < 0 || profile >= profile_count()) throw Error(fmt::format("the engine has no profile {}", profile));
  const auto& shapes = notes_.profiles[profile].shapes;
  const auto found = shapes.find(tensors_.at(index).name);
  return found == shapes.end() ? nullptr : &found->second;
}

Bounds BoundEngine::shape_bounds(int index, int profile) const {
  if (const Bounds* bounds = find_bounds(index, profile)) return *bounds;
  const BoundTensor& tensor = tensors_[index];
  if (std::ranges::count(tensor.shape, -1) == 0) return {tensor.shape, tensor.shape, tensor.shape};
  throw Error(fmt::format("\"{}\" has the shape [{}], and the engine was built with no profile for it", tensor.name,
                          join(tensor.shape)));
}

Bounds BoundEngine::value_bounds(int index, int profile) const {
  find_bounds(index, profile);
  const auto& values = notes_.profiles[profile].values;
  if (const auto found = values.find(tensors_[index].name); found != values.end()) return found->second;
  throw Error(fmt::format("the engine was built with no profile for the values of \"{}\"", tensors_[index].name));
}

Shape BoundEngine::to_model(int index, Shape shape, int64_t batch) const {
  if (notes_.max_batch > 0) shape.insert(shape.begin(), batch);
  if (tensors_[index].format != TensorFormat::kLINEAR) shape = with_channels_last(shape);
  return shape;
}

Shape BoundEngine::from_model(int index, Shape shape) const {
  if (tensors_[index].format != TensorFormat::kLINEAR) shape = with_channels_second(shape);
  if (notes_.max_batch > 0 && !shape.empty()) shape.erase(shape.begin());
  return shape;
}

std::vector<StepReport> BoundEngine::layers() const {
  std::vector<StepReport> steps = engine().steps();
  std::erase_if(steps, [](const StepReport& step) { return step.kind == "view"; });
  return steps;
}

std::string BoundEngine::describe_layer(int index, bool as_json) const {
  const std::vector<StepReport> steps = layers();
  if (index < -1 || index >= std::ssize(steps)) throw Error(fmt::format("the engine has no layer {}", index));
  const bool is_detailed = notes_.profiling_verbosity == static_cast<int>(nvinfer1::ProfilingVerbosity::kDETAILED);
  const auto json_of = [&](const StepReport& step) -> nlohmann::json {
    if (!is_detailed) return layer_name_of(step);
    // The tensors between steps have no names, so only their types are given.
    return {{"Name", layer_name_of(step)},        {"LayerType", step.operation}, {"Inputs", nlohmann::json::array()},
            {"Outputs", nlohmann::json::array()}, {"Results", step.results},     {"Precision", step.precision},
            {"TacticName", step.tactic}};
  };
  const auto line_of = [&](const StepReport& step) {
    if (!is_detailed) return layer_name_of(step);
    return fmt::format("Name: {}, LayerType: {}, Results: {}, Precision: {}, TacticName: {}", layer_name_of(step),
                       step.operation, step.results, step.precision, step.tactic);
  };
  if (!as_json)
    return index >= 0 ? line_of(steps[index])
                      : "Layers:\n" + join(steps, "\n", line_of) + "\n\nBindings:\n" + join(binding_names_, "\n");
  nlohmann::json all = nlohmann::json::array();
  for (const StepReport& step : steps) all.push_back(json_of(step));
  const nlohmann::json chosen = index >= 0 ? all[index] : nlohmann::json{{"Layers", all}, {"Bindings", binding_names_}};
  return chosen.dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string layer_name_of(const StepReport& step) {
  std::vector<std::string> names;
  for (const StepReport::OnnxNode& node : step.nodes) {
    if (std::ranges::count(names, node.name) == 0) names.push_back(node.name);
  }
  return names.empty() ? step.operation : join(names, " + ");
}

}  // namespace camshaft::tensorrt
