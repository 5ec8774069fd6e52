#include "onnx/choose_outputs.h"

#include <camshaft/error.h>
#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/near_names.h"
#include "base/text.h"

namespace camshaft {
namespace {

using Names = std::unordered_set<std::string_view>;

/// The tensors that the graph itself defines.
Names names_in(const onnx::GraphProto& graph) {
  Names names;
  for (const auto& input : graph.input()) names.insert(input.name());
  for (const auto& initializer : graph.initializer()) names.insert(initializer.name());
  for (const auto& sparse : graph.sparse_initializer()) names.insert(sparse.values().name());
  for (const auto& node : graph.node()) names.insert(node.output().begin(), node.output().end());
  names.erase("");
  return names;
}

/// The node's inputs, and what its subgraphs take from around them.
Names names_read_by(const onnx::NodeProto& node) {
  Names names(node.input().begin(), node.input().end());
  for (const auto& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    Names read;
    for (const auto& output : attribute.g().output()) read.insert(output.name());
    for (const auto& inner : attribute.g().node()) read.merge(names_read_by(inner));
    for (const std::string_view own : names_in(attribute.g())) read.erase(own);
    names.merge(read);
  }
  names.erase("");
  return names;
}

bool defines_inside(const onnx::NodeProto& node, const std::string& name) {
  return std::ranges::any_of(node.attribute(), [&](const onnx::AttributeProto& attribute) {
    return names_in(attribute.g()).contains(name) ||
           std::ranges::any_of(attribute.g().node(), [&](const auto& inner) { return defines_inside(inner, name); });
  });
}

std::string in_quotes(std::string_view name) { return fmt::format("\"{}\"", name); }

Diagnostic unknown_output(const onnx::GraphProto& graph, const std::string& name, const Names& defined) {
  Diagnostic diagnostic{.cause = fmt::format("the model has no tensor named \"{}\" to make an output", name),
                        .remedy = "name a tensor of the main graph; `camshaft inspect --html` shows them all"};
  for (const auto& node : graph.node()) {
    const bool is_its_name = !name.empty() && node.name() == name;
    if (!is_its_name && !defines_inside(node, name)) continue;
    diagnostic.details.push_back(fmt::format("that is {} a node of type {}, which gives {}",
                                             is_its_name ? "the name of" : "inside the subgraph of", node.op_type(),
                                             join(node.output(), ", ", in_quotes)));
    break;
  }
  const std::vector<std::string_view> near = near_names(name, std::vector(defined.begin(), defined.end()));
  if (!near.empty()) diagnostic.details.push_back("near names: " + join(near, ", ", in_quotes));
  const auto name_of_output = [](const onnx::ValueInfoProto& output) { return in_quotes(output.name()); };
  diagnostic.details.push_back("its own outputs: " + join(graph.output(), ", ", name_of_output));
  return diagnostic;
}

void check_names(const onnx::GraphProto& graph, std::span<const std::string> names) {
  const Names defined = names_in(graph);
  Names seen;
  std::vector<Diagnostic> diagnostics;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) {
      diagnostics.push_back(
          {.cause = fmt::format("the output \"{}\" is chosen twice", name), .remedy = "name it once"});
    } else if (!defined.contains(name)) {
      diagnostics.push_back(unknown_output(graph, name, defined));
    }
  }
  if (!diagnostics.empty()) throw Error(std::move(diagnostics));
}

std::unordered_set<std::string> needed_for(const onnx::GraphProto& graph, std::span<const std::string> outputs) {
  std::unordered_map<std::string_view, const onnx::NodeProto*> producers;
  for (const auto& node : graph.node()) {
    for (const std::string& output : node.output()) producers.emplace(output, &node);
  }
  std::unordered_set<std::string> needed;
  std::vector<std::string_view> pending(outputs.begin(), outputs.end());
  while (!pending.empty()) {
    const std::string_view name = pending.back();
    pending.pop_back();
    if (!needed.emplace(name).second || !producers.contains(name)) continue;
    const Names read = names_read_by(*producers.at(name));
    pending.insert(pending.end(), read.begin(), read.end());
  }
  return needed;
}

/// With the types that the file declares, which count for a part that waits for a run.
void set_outputs(onnx::GraphProto& graph, std::span<const std::string> names) {
  std::unordered_map<std::string, onnx::TypeProto> types;
  for (const auto* values : {&graph.output(), &graph.value_info()}) {
    for (const auto& value : *values) types.emplace(value.name(), value.type());
  }
  graph.clear_output();
  for (const std::string& name : names) {
    onnx::ValueInfoProto& output = *graph.add_output();
    output.set_name(name);
    if (types.contains(name)) *output.mutable_type() = types.at(name);
  }
}

template <class Message, class Predicate>
void remove_from(google::protobuf::RepeatedPtrField<Message>& field, Predicate is_unwanted) {
  field.erase(std::remove_if(field.begin(), field.end(), is_unwanted), field.end());
}

}  // namespace

std::unordered_set<std::string> choose_outputs(onnx::GraphProto& graph, std::span<const std::string> names) {
  check_names(graph, names);
  set_outputs(graph, names);
  std::unordered_set<std::string> needed = needed_for(graph, names);
  remove_from(*graph.mutable_node(), [&](const onnx::NodeProto& node) {
    return std::ranges::none_of(node.output(), [&](const std::string& name) { return needed.contains(name); });
  });
  std::unordered_set<std::string> dropped_weights;
  const auto drops = [&](const onnx::TensorProto& weight) {
    if (!needed.contains(weight.name())) dropped_weights.insert(weight.name());
    return !needed.contains(weight.name());
  };
  remove_from(*graph.mutable_initializer(), drops);
  remove_from(*graph.mutable_sparse_initializer(), [&](const auto& sparse) { return drops(sparse.values()); });
  remove_from(*graph.mutable_input(), [&](const auto& input) { return dropped_weights.contains(input.name()); });
  return needed;
}

void release_inputs(GraphSyntax& graph, const std::unordered_set<std::string>& needed) {
  // An input of a type that cannot be fed is no obstacle either.
  std::erase_if(graph.inputs,
                [&](const ValueSyntax& input) { return !input.type.dtype && !needed.contains(input.name); });
  for (ValueSyntax& input : graph.inputs) {
    if (needed.contains(input.name)) continue;
    input.type.is_optional = true;
    if (!input.type.shape) continue;
    // With every extent free, what stands in for the input when it is left out has no elements.
    for (ExtentSyntax& extent : *input.type.shape) extent.number.reset();
  }
}

}  // namespace camshaft
