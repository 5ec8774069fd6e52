#include "onnx/named_weights.h"

#include <camshaft/error.h>
#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/dtypes.h"
#include "base/near_names.h"
#include "base/text.h"
#include "onnx/protobuf.h"

namespace camshaft {
namespace {

bool is_standard(const NodeSyntax& node, std::string_view op_type) {
  return node.domain.empty() && node.op_type == op_type && node.outputs.size() == 1;
}

std::string remedy_for_name(std::string_view name, std::span<const NamedTensor> weights) {
  std::vector<std::string_view> names;
  for (const NamedTensor& weight : weights) names.push_back(weight.name);
  const std::vector<std::string_view> near = near_names(name, names);
  if (near.empty()) return "use the names of the model's initializers, which a refittable engine lists as its weights";
  return "did you mean " + join(near, " or ", [](std::string_view each) { return fmt::format("\"{}\"", each); }) + "?";
}

TypeSyntax type_of(const Tensor& tensor) {
  TypeSyntax type{.dtype = tensor.dtype(), .shape = std::vector<ExtentSyntax>()};
  for (const int64_t extent : tensor.shape()) type.shape->push_back({.number = extent});
  return type;
}

/// Takes away whatever defines these names in the main graph.
void undefine(GraphSyntax& graph, const std::map<std::string, Tensor>& weights) {
  std::erase_if(graph.initializers, [&](const NamedTensor& weight) { return weights.contains(weight.name); });
  std::erase_if(graph.nodes, [&](const NodeSyntax& node) {
    return is_standard(node, "Identity") && weights.contains(node.outputs[0]);
  });
}

}  // namespace

SplitModel SplitModel::of(ModelSyntax model) {
  std::vector<NamedTensor> weights = std::exchange(model.graph.initializers, {});
  return {write_model(model), std::move(weights)};
}

ModelSyntax SplitModel::joined() const {
  ModelSyntax model = read_model(onnx, "the engine's model", {});
  model.graph.initializers = weights;
  return model;
}

void lift_constant_weights(ModelSyntax& model) {
  std::erase_if(model.graph.nodes, [&](const NodeSyntax& node) {
    if (!is_standard(node, "Constant") || node.attributes.size() != 1 || node.attributes[0].name != "value")
      return false;
    const auto* const value = std::get_if<Tensor>(&node.attributes[0].value);
    if (value == nullptr || !is_float(value->dtype()) || value->element_count() < 2) return false;
    model.graph.initializers.push_back({node.outputs[0], *value});
    return true;
  });
}

std::vector<NamedTensor> named_weights(const ModelSyntax& model) {
  std::vector<NamedTensor> weights = model.graph.initializers;
  std::unordered_map<std::string, Tensor> by_name;
  for (const auto& [name, tensor] : weights) by_name.emplace(name, tensor);
  for (const NodeSyntax& node : model.graph.nodes) {
    if (!is_standard(node, "Identity") || node.inputs.size() != 1) continue;
    if (const auto found = by_name.find(node.inputs[0]); found != by_name.end()) {
      weights.push_back({node.outputs[0], found->second});
    }
  }
  return weights;
}

void check_weights(const ModelSyntax& model, const std::map<std::string, Tensor>& weights) {
  const std::vector<NamedTensor> present = named_weights(model);
  std::unordered_map<std::string_view, const Tensor*> by_name;
  for (const auto& [name, tensor] : present) by_name.emplace(name, &tensor);
  std::vector<Diagnostic> diagnostics;
  for (const auto& [name, given] : weights) {
    const auto found = by_name.find(name);
    if (found == by_name.end()) {
      diagnostics.push_back({.cause = fmt::format("the engine has no weight named \"{}\"", name),
                             .remedy = remedy_for_name(name, present)});
      continue;
    }
    const Tensor& old = *found->second;
    if (given.dtype() == old.dtype() && given.shape() == old.shape()) continue;
    diagnostics.push_back(
        {.cause = fmt::format("weight \"{}\" is {}, and was given as {}", name, describe(old.dtype(), old.shape()),
                              describe(given.dtype(), given.shape())),
         .remedy = given.shape() == old.shape() ? "convert it to the model's type" : "build again to change a shape"});
  }
  if (!diagnostics.empty()) throw Error(std::move(diagnostics));
}

void replace_weights(ModelSyntax& model, const std::map<std::string, Tensor>& weights) {
  // Each keeps its place, and so the graph its order.
  std::map<std::string, Tensor> copies = weights;
  for (auto& [name, tensor] : model.graph.initializers) {
    if (const auto given = copies.extract(name)) tensor = given.mapped();
  }
  undefine(model.graph, copies);
  for (const auto& [name, tensor] : copies) model.graph.initializers.push_back({name, tensor});
}

void make_overridable(ModelSyntax& model, std::span<const std::string> patterns) {
  if (patterns.empty()) return;
  const std::vector<NamedTensor> weights = named_weights(model);
  std::map<std::string, Tensor> chosen;
  for (const std::string& pattern : patterns) {
    bool matches = false;
    for (const auto& [name, tensor] : weights) {
      if (name != pattern && fnmatch(pattern.c_str(), name.c_str(), 0) != 0) continue;
      chosen.emplace(name, tensor);
      matches = true;
    }
    if (!matches) {
      throw Error(fmt::format("no weight matches \"{}\", which is to be overridable", pattern),
                  remedy_for_name(pattern, weights));
    }
  }
  undefine(model.graph, chosen);
  std::vector<ValueSyntax>& inputs = model.graph.inputs;
  for (const auto& [name, tensor] : chosen) {
    // A declaration may leave an axis free, such as an adapter's rank.
    const auto declared = std::ranges::find(inputs, name, &ValueSyntax::name);
    const bool is_declared = declared != inputs.end() && declared->type.shape && declared->type.dtype == tensor.dtype();
    ValueSyntax input{.name = name, .type = is_declared ? declared->type : type_of(tensor), .default_value = tensor};
    if (declared != inputs.end()) inputs.erase(declared);
    inputs.push_back(std::move(input));
  }
}

}  // namespace camshaft
