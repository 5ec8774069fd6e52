#include "tensorrt/assemble.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tensorrt/layers/loops.h"
#include "tensorrt/layers/writer.h"
#include "tensorrt/rename.h"

namespace camshaft::tensorrt {
namespace {

using nvinfer1::TensorFormat;

/// How an input or output differs from the tensor inside the model.
struct Binding {
  std::optional<DType> dtype;  ///< Absent if it is the tensor's own.
  DType inner_dtype = DType::kFloat32;
  int transposed_rank = 0;   ///< 0 if it is linear.
  bool is_expanded = false;  ///< Whether it may lack the implicit batch.

  bool is_plain() const { return !dtype && transposed_rank == 0 && !is_expanded; }
};

void add_node_names(const NodeSyntax& node, std::vector<std::string>& names) {
  names.push_back(node.name);
  for (const AttributeSyntax& attribute : node.attributes) {
    if (const auto* graph = std::get_if<SubgraphRef>(&attribute.value)) {
      for (const NodeSyntax& inner : (*graph)->nodes) add_node_names(inner, names);
    }
  }
}

class Assembler {
 public:
  Assembler(Network& network, AssemblyOptions options) : network_(network), options_(std::move(options)) {}

  Assembly assemble() && {
    find_needed();
    choose_names();
    Lowering lowering(network_, options_.target);
    model_.opsets = network_.opsets().empty() ? Opsets{{"", kLayerOpset}} : network_.opsets();
    model_.functions = network_.functions();
    for (const NetworkTensor* input : network_.inputs()) add_input(*input, lowering.type_of_input(*input));
    for (const NetworkTensor& tensor : network_.tensors()) {
      if (!needed_.contains(&tensor)) continue;
      if (tensor.constant) graph_.initializers.push_back({name(tensor), *tensor.constant});
      if (const auto& range = tensor.dynamic_range)
        assembly_.ranges[name(tensor)] = std::max(std::abs(range->first), std::abs(range->second));
    }
    for (const Layer* layer : layers_) {
      if (layer->plugin && layer->plugin->node() == nullptr) assembly_.plugins.insert(layer->plugin->identity());
      if (!layer->lost_change.empty())
        throw Error(fmt::format("the {} of layer \"{}\" could not be set", layer->lost_change, layer->name),
                    "see the earlier error");
      std::vector<NodeSyntax> nodes =
          layer->node ? std::vector{parsed_node(*layer)} : added_nodes(lowering.fragment_of(*layer));
      std::vector<std::string>& names = assembly_.layers.emplace_back(layer, std::vector<std::string>()).second;
      for (const NodeSyntax& node : nodes) add_node_names(node, names);
      if (!layer->node && model_.opsets[""] != kLayerOpset && !nodes.empty())
        nodes = {as_call(*layer, std::move(nodes))};
      for (NodeSyntax& node : nodes) {
        model_.opsets.try_emplace(node.domain, 1);
        graph_.nodes.push_back(std::move(node));
      }
    }
    fold_loops(lowering, layers_, graph_);
    for (const NetworkTensor* output : network_.outputs()) add_output(*output);
    order_nodes(graph_);
    remove_unused_nodes(graph_);
    return std::move(assembly_);
  }

 private:
  const std::string& name(const NetworkTensor& tensor) const { return options_.target.names.at(&tensor); }

  void find_needed() {
    std::vector<const NetworkTensor*> pending(network_.outputs().begin(), network_.outputs().end());
    needed_.insert(network_.inputs().begin(), network_.inputs().end());
    std::unordered_set<const Layer*> layers;
    while (!pending.empty()) {
      const NetworkTensor* tensor = pending.back();
      pending.pop_back();
      needed_.insert(tensor);
      const Layer* layer = tensor->producer;
      if (layer == nullptr || !layers.insert(layer).second) continue;
      needed_.insert(layer->outputs.begin(), layer->outputs.end());
      std::ranges::copy(tensors_read_by(network_, *layer), std::back_inserter(pending));
      if (layer->type == LayerType::kLOOP_OUTPUT && !layer->node)
        std::ranges::copy(tensors_of_loop(network_, *layer), std::back_inserter(pending));
    }
    for (const Layer& layer : network_.layers()) {
      if (layers.contains(&layer)) layers_.push_back(&layer);
    }
  }

  Binding binding_of(const NetworkTensor& tensor) {
    Binding binding{.is_expanded =
                        network_.options().has_implicit_batch && !tensor.is_input() && options_.target.max_batch != 1};
    if (tensor.bound_dtype || options_.narrows_int64) {
      binding.inner_dtype = network_.computed_dtype_of(tensor);
      DType dtype = tensor.bound_dtype.value_or(binding.inner_dtype);
      if (options_.narrows_int64 && dtype == DType::kInt64) dtype = DType::kInt32;
      if (dtype == DType::kInt8 && is_float(binding.inner_dtype)) {
        throw Error(fmt::format("\"{}\" holds floats, so it cannot be bound as int8", tensor.name),
                    "give the model an int8 tensor, with a quantize or dequantize layer beside it");
      }
      if (dtype != binding.inner_dtype) binding.dtype = dtype;
    }
    if (has_bit(tensor.allowed_formats, TensorFormat::kLINEAR)) return binding;
    const std::optional<Shape> shape = network_.shape_of(tensor);
    const int rank = shape ? static_cast<int>(shape->size()) + (network_.options().has_implicit_batch ? 1 : 0) : 0;
    if (!(rank == 4 && has_bit(tensor.allowed_formats, TensorFormat::kHWC)) &&
        !(rank == 5 && has_bit(tensor.allowed_formats, TensorFormat::kDHWC))) {
      throw Error(fmt::format("none of the formats that \"{}\" allows is supported", tensor.name),
                  "allow LINEAR, or HWC for a batch of images, or DHWC for a batch of volumes");
    }
    binding.transposed_rank = rank;
    assembly_.channels_last.insert(tensor.name);
    return binding;
  }

  std::string unique(const std::string& wanted) {
    std::string chosen = wanted;
    for (int i = 1; chosen.empty() || !taken_.insert(chosen).second; ++i) chosen = fmt::format("{} #{}", wanted, i);
    return chosen;
  }

  void choose_names() {
    for (const auto* side : {&network_.inputs(), &network_.outputs()}) {
      for (const NetworkTensor* tensor : *side) {
        if (bindings_.contains(tensor)) continue;
        if (tensor->name.empty() || !taken_.insert(tensor->name).second)
          throw Error(fmt::format("two inputs or outputs are named \"{}\"", tensor->name),
                      "give each a name of its own");
        if ((bindings_[tensor] = binding_of(*tensor)).is_plain()) options_.target.names[tensor] = tensor->name;
      }
    }
    for (const NetworkTensor& tensor : network_.tensors()) {
      if (!options_.target.names.contains(&tensor))
        options_.target.names[&tensor] = unique(bindings_.contains(&tensor) ? tensor.name + "/inner" : tensor.name);
    }
  }

  NodeSyntax parsed_node(const Layer& layer) const {
    NodeSyntax node = *layer.node;
    Renaming captured;
    for (const NetworkTensor* tensor : layer.captures) captured[tensor->onnx_name] = name(*tensor);
    rename(node, captured);
    for (const auto& [names, tensors] : {std::pair(&node.inputs, &layer.inputs), {&node.outputs, &layer.outputs}}) {
      names->clear();
      for (const NetworkTensor* tensor : *tensors) names->push_back(tensor != nullptr ? name(*tensor) : "");
    }
    return node;
  }

  /// Weights that the program gave one name stay one initializer, so that a refit reaches every layer that has them.
  std::vector<NodeSyntax> added_nodes(const Lowering::Fragment& fragment) {
    Renaming names;
    for (const auto& [placeholder, tensor] : fragment.initializers) {
      const std::string wanted = placeholder.substr(placeholder.find('\0') + 1);
      const auto shared = named_weights_.find(wanted);
      if (shared != named_weights_.end() && identical(shared->second, tensor)) {
        names[placeholder] = wanted;
        continue;
      }
      graph_.initializers.push_back({names[placeholder] = unique(wanted), tensor});
      named_weights_[names[placeholder]] = tensor;
    }
    std::vector<NodeSyntax> nodes = fragment.nodes;
    for (NodeSyntax& node : nodes) rename(node, names);
    return nodes;
  }

  /// A function has an opset of its own, so layers can be added to a parsed model of any other.
  NodeSyntax as_call(const Layer& layer, std::vector<NodeSyntax> nodes) {
    FunctionSyntax function{.domain = "tensorrt.layers",
                            .name = fmt::format("Layer{}", model_.functions.size()),
                            .opsets = {{"", kLayerOpset}},
                            .body = {.nodes = std::move(nodes)}};
    NodeSyntax call{.name = layer.name, .domain = function.domain, .op_type = function.name};
    for (const NodeSyntax& node : function.body.nodes) function.opsets.try_emplace(node.domain, 1);
    order_nodes(function.body);
    call.inputs = std::exchange(function.body.captures, {});
    for (const std::string& input : call.inputs) function.body.inputs.push_back({input});
    for (const NetworkTensor* output : layer.outputs) {
      if (output != nullptr) function.body.outputs.push_back({call.outputs.emplace_back(name(*output))});
    }
    model_.functions[function_key(function.domain, function.name, "")] = function;
    return call;
  }

  /// Adds a node that every opset has, and gives its output.
  std::string add_node(std::string op_type, std::vector<std::string> inputs, OnnxAttributes attributes = {}) {
    const std::string output = unique(fmt::format("{}/{}", inputs.empty() ? "" : inputs[0], op_type));
    graph_.nodes.push_back({.name = output,
                            .op_type = std::move(op_type),
                            .inputs = std::move(inputs),
                            .outputs = {output},
                            .attributes = std::move(attributes)});
    return output;
  }

  void add_input(const NetworkTensor& input, TypeSyntax type) {
    const Binding& binding = bindings_.at(&input);
    std::string x = input.name;
    if (binding.transposed_rank > 0) {
      type.shape = with_channels_last(*type.shape);
      x = add_node("Transpose", {x}, {{"perm", with_channels_second(count_from(0, binding.transposed_rank))}});
    }
    if (binding.dtype) {
      type.dtype = binding.dtype;
      add_node("Cast", {x}, {{"to", static_cast<int64_t>(binding.inner_dtype)}});
    }
    if (!binding.is_plain()) graph_.nodes.back().outputs = {name(input)};
    graph_.inputs.push_back({input.name, std::move(type)});
  }

  /// An output that follows from constants alone has one row so far.
  std::string with_whole_batch(const NetworkTensor& output) {
    const auto ints = [&](const Ints& values) {
      return add_node("Constant", {}, {{"value", tensor_of_ints(DType::kInt64, {std::ssize(values)}, values)}});
    };
    const std::string rows = add_node("Gather", {add_node("Shape", {name(*network_.inputs().at(0))}), ints({0})});
    const std::string ones = ints(Ints(network_.shape_of(output)->size(), 1));
    return add_node("Expand", {name(output), add_node("Concat", {rows, ones}, {{"axis", int64_t{0}}})});
  }

  void add_output(const NetworkTensor& output) {
    const Binding& binding = bindings_.at(&output);
    TypeSyntax type = output.declared.value_or(TypeSyntax());
    if (!binding.is_plain() && !output.is_input()) {
      std::string y = binding.is_expanded ? with_whole_batch(output) : name(output);
      if (binding.dtype) y = add_node("Cast", {y}, {{"to", static_cast<int64_t>(*binding.dtype)}});
      if (binding.transposed_rank > 0)
        add_node("Transpose", {y}, {{"perm", with_channels_last(count_from(0, binding.transposed_rank))}});
      graph_.nodes.back().outputs = {output.name};
    }
    if (binding.dtype) type.dtype = binding.dtype;
    if (type.shape) type.shape.emplace(type.shape->size());  // The program may have changed the inputs' shapes.
    graph_.outputs.push_back({output.name, std::move(type)});
  }

  Network& network_;
  AssemblyOptions options_;
  Assembly assembly_;
  ModelSyntax& model_ = assembly_.model;
  GraphSyntax& graph_ = model_.graph;
  std::unordered_set<const NetworkTensor*> needed_;
  std::vector<const Layer*> layers_;
  std::unordered_map<const NetworkTensor*, Binding> bindings_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, Tensor> named_weights_;
};

}  // namespace

Assembly assemble(Network& network, AssemblyOptions options) {
  return Assembler(network, std::move(options)).assemble();
}

}  // namespace camshaft::tensorrt
