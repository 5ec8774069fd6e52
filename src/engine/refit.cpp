// Rewrites depend on weights' values, so a refit builds again. The keys of plans do not, so it finds them all made.
#include <camshaft/context.h>
#include <camshaft/engine.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/host_memory.h"
#include "engine/build_from_syntax.h"
#include "engine/planned_engine.h"
#include "onnx/protobuf.h"

namespace camshaft {
namespace {

ModelSyntax source_of(const PlannedEngine& engine) {
  if (!engine.source()) {
    throw Error("the engine is not refittable", "build it with refittable=True or --refittable");
  }
  engine.check_file();
  return engine.source()->joined();
}

Engine rebuilt(PlannedEngine& engine, ModelSyntax model, const ProgressCallback& progress) {
  RuntimeOptions runtime = engine.placement();
  runtime.progress = progress;
  runtime.check_overflow = false;  // It would take longer than all the rest.
  Plans plans = engine.record().plans;
  // Those of a loaded engine lie in its file, on which the new one must not depend.
  for (auto& [key, plan] : plans) {
    const auto copy = std::make_shared<const std::string>(plan.bytes);
    plan = {*copy, copy};
  }
  Engine built = build_from_syntax(std::move(model), engine.options(), runtime, std::move(plans));
  planned_of(built).take_exporter_prefix_of(engine);
  return built;
}

bool have_same_ports(std::span<const IoSpec> a, std::span<const IoSpec> b) {
  return std::ranges::equal(a, b,
                            [](const IoSpec& x, const IoSpec& y) { return x.name == y.name && x.dtype == y.dtype; });
}

/// The other export's graph is taken too: it differs where weights were equal in only one, and holds those of
/// subgraphs.
Engine refitted_from(const Engine& engine, const std::function<ModelSyntax()>& read, const ProgressCallback& progress) {
  const ModelSyntax present = source_of(planned_of(engine));
  ModelSyntax other = read();
  lift_constant_weights(other);
  std::map<std::string, Tensor> weights;
  for (const auto& [name, tensor] : named_weights(other)) weights.emplace(name, tensor);
  // An export that has every weight and more is of the same model, in which fewer happened to be equal or zero.
  std::map<std::string, Tensor> shared;
  const std::vector<NamedTensor> known = named_weights(present);
  for (const NamedTensor& weight : known) {
    if (const auto found = weights.find(weight.name); found != weights.end()) shared.insert(*found);
  }
  check_weights(present, shared.size() == known.size() ? shared : weights);
  Engine refitted = rebuilt(planned_of(engine), std::move(other), progress);
  if (!have_same_ports(engine.inputs(), refitted.inputs()) || !have_same_ports(engine.outputs(), refitted.outputs())) {
    throw Error("the model has other inputs or outputs than the engine", "refit from an export of the same model");
  }
  return refitted;
}

}  // namespace

std::vector<IoSpec> Engine::weights() const {
  if (!planned_->source()) return {};
  std::vector<IoSpec> specs;
  for (const auto& [name, tensor] : named_weights(source_of(*planned_))) {
    std::vector<Extent> extents;
    for (const int64_t size : tensor.shape()) extents.push_back({.size = size});
    specs.push_back({.name = name, .dtype = tensor.dtype(), .shape = std::move(extents)});
  }
  return specs;
}

Engine Engine::refit(const std::map<std::string, Tensor>& weights, const ProgressCallback& progress) const {
  ModelSyntax model = source_of(*planned_);
  check_weights(model, weights);
  std::map<std::string, Tensor> copies;
  std::optional<Context> context;
  reporting_lack_of_memory([&] {
    for (const auto& [name, tensor] : weights) {
      if (!tensor.device().is_cpu() && !context) context.emplace(*this);
      copies[name] = tensor.device().is_cpu() ? copy_of(tensor) : context->to_host(tensor);
    }
  });
  replace_weights(model, copies);
  return rebuilt(*planned_, std::move(model), progress);
}

Engine Engine::refit_from_onnx(const std::string& onnx_path, const ProgressCallback& progress) const {
  return refitted_from(
      *this, [&] { return read_model_file(onnx_path, Reading::kToImport, build_options().outputs); }, progress);
}

Engine Engine::refit_from_bytes(std::string_view onnx, const std::string& data_folder,
                                const ProgressCallback& progress) const {
  const auto read = [&] { return read_model_bytes(onnx, data_folder, Reading::kToImport, build_options().outputs); };
  return refitted_from(*this, read, progress);
}

}  // namespace camshaft
