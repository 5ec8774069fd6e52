#include "onnx/deferral.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/builder.h"
#include "onnx/protobuf.h"

namespace camshaft {
namespace {

using Need = Deferred::Need;

bool is_setting(Value value) { return is_small(value.type()) && !is_float(value.dtype()); }
bool is_small_float(Value value) { return is_small(value.type()) && is_float(value.dtype()); }
bool has_open_shape(Value value) { return !to_constants(value.dims()); }

/// An engine describes its outputs before any run. An inner tensor that was chosen as one seldom has a declared type.
void fill_in_output_types(ModelSyntax& part) {
  std::vector<ValueSyntax>& outputs = part.graph.outputs;
  if (std::ranges::all_of(outputs, [](const ValueSyntax& output) { return output.type.dtype.has_value(); })) return;
  const std::vector<TypeSyntax> inferred = infer_output_types(write_model(part));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].type.dtype) continue;
    outputs[i].type = {.is_optional = inferred[i].is_optional,
                       .is_sequence = inferred[i].is_sequence,
                       .dtype = inferred[i].dtype.value_or(DType::kFloat32)};
  }
}

}  // namespace

void Deferral::add_unranked(const ValueSyntax& input, Values parameters) {
  unranked_[input.name] = {input.type, std::move(parameters)};
}

void Deferral::add(const NodeSyntax& node) {
  graph_.nodes.push_back(node);
  waiting_.insert(node.outputs.begin(), node.outputs.end());
}

void Deferral::request(const std::string& name, Need need) { needs_[name] = std::max(needs_[name], need); }

/// Asks for each candidate among what the node reads, and for the make-up of its sequences and optionals.
bool Deferral::request_all(const NodeSyntax& node, Need need, bool (*is_candidate)(Value)) {
  const auto varies = [&](Value value) { return !scope_.contents().try_constant(value); };
  bool any = false;
  for (const std::string* name : names_used_by(node)) {
    const OnnxValue& value = *scope_.find(*name);
    const bool is_open_container =
        (value.is_present && varies(value.is_present)) || (value.packed() != nullptr && varies(value.packed()->table));
    const bool is_open_tensor =
        !value.is_present && value.tensor() != nullptr && is_candidate(*value.tensor()) && varies(*value.tensor());
    if (!is_open_container && !is_open_tensor) continue;
    request(*name, is_open_container ? Need::kValue : need);
    any = true;
  }
  return any;
}

bool Deferral::try_add(const NodeSyntax& node, const Undecided::Request& raised) {
  if (raised.node == &node) {
    const std::string& name = node.inputs[raised.input];
    // An optional's request would not reach its tensor.
    if (scope_.find(name)->is_present && scope_.find(name)->tensor() != nullptr) return false;
    request(name, raised.need);
  } else {
    // The need arose inside a subgraph or function. Each round asks for the likeliest of what is still unknown.
    const bool asked = (raised.follows_from_shapes && request_all(node, Need::kShape, has_open_shape)) ||
                       request_all(node, Need::kValue, is_setting) || request_all(node, Need::kShape, has_open_shape) ||
                       request_all(node, Need::kValue, is_small_float);
    if (!asked) return false;
  }
  add(node);
  return true;
}

std::string Deferral::name_for(const Dim& dim) {
  const auto [entry, is_new] = dim_names_.try_emplace(dim, to_string(dim));
  if (is_new && !used_dim_names_.insert(entry->second).second) entry->second += fmt::format("#{}", dim_names_.size());
  return entry->second;
}

void Deferral::pass_on_value(const std::string& name, const OnnxValue& value, Values& results) {
  TypeSyntax type = type_syntax_of(value);
  const Value* tensor = value.tensor();
  if (tensor != nullptr && !value.is_present) {
    if (std::optional<Tensor> weight = scope_.contents().try_constant(*tensor)) {
      deferred_.weights.push_back(*std::move(weight));
      weight_inputs_.push_back({name, std::move(type)});
      return;
    }
    for (int axis = 0; axis < tensor->rank(); ++axis) {
      if (!tensor->dim(axis).is_constant()) (*type.shape)[axis].name = name_for(tensor->dim(axis));
    }
  }
  graph_.inputs.push_back({name, std::move(type)});
  const Values tensors = flatten(scope_.graph(), value, port_layout(value));
  results.insert(results.end(), tensors.begin(), tensors.end());

  // Of a container, only the make-up is ever needed. What is known of it stays known, so that each round gains ground.
  const Need need = needs_[name];
  const auto need_of = [&](Value part) {
    if (scope_.contents().try_constant(part)) return Need::kValue;
    return has_open_shape(part) ? need : std::max(need, Need::kShape);
  };
  if (value.is_present) deferred_.needs.push_back(need_of(value.is_present));
  if (value.is_sequence()) {
    deferred_.needs.insert(deferred_.needs.end(), {Need::kNothing, need_of(tensors.back())});
  } else {
    deferred_.needs.push_back(value.is_present ? Need::kNothing : need);
  }
}

void Deferral::pass_on(const std::string& name, Values& results) {
  const auto unranked = unranked_.find(name);
  if (unranked == unranked_.end()) {
    pass_on_value(name, *scope_.find(name), results);
    return;
  }
  const auto& [type, parameters] = unranked->second;
  graph_.inputs.push_back({name, type});
  results.insert(results.end(), parameters.begin(), parameters.end());
  // The last parameter lists the extents, so its shape is the rank.
  deferred_.needs.resize(results.size(), Need::kNothing);
  deferred_.needs.back() = Need::kShape;
}

Deferred Deferral::finish(const ModelSyntax& model, std::vector<ValueSyntax>& outputs, Values& results) {
  graph_.outputs = outputs;
  order_nodes(graph_);
  for (const std::string& name : graph_.captures) pass_on(name, results);
  graph_.inputs.insert(graph_.inputs.end(), weight_inputs_.begin(), weight_inputs_.end());
  ModelSyntax part{model.opsets, model.functions, std::move(graph_)};
  fill_in_output_types(part);
  outputs = part.graph.outputs;
  deferred_.onnx = write_model(part);
  return std::move(deferred_);
}

}  // namespace camshaft
