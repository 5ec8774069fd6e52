#include "tensorrt/lowering.h"

#include <fmt/format.h>

#include <algorithm>

#include "ir/builder.h"
#include "reference/folding_allowance.h"
#include "tensorrt/layers/table.h"
#include "tensorrt/layers/writer.h"

namespace camshaft::tensorrt {
namespace {

/// Inference folds only what decides shapes.
constexpr uint64_t kWeightBytesToFold = uint64_t{1} << 26;

}  // namespace

std::vector<const NetworkTensor*> tensors_read_by(const Network& network, const Layer& layer) {
  std::vector<const NetworkTensor*> tensors(layer.inputs.begin(), layer.inputs.end());
  if (layer.type == LayerType::kRECURRENCE) tensors.resize(1);  // The other one closes the cycle.
  if (layer.type == LayerType::kLOOP_OUTPUT && !layer.node) {
    for (const Layer* limit : boundaries_of(network, layer, LayerType::kTRIP_LIMIT))
      tensors.push_back(limit->inputs.at(0));
  }
  tensors.insert(tensors.end(), layer.captures.begin(), layer.captures.end());
  std::erase(tensors, nullptr);
  return tensors;
}

const std::string& Lowering::name_of(const NetworkTensor& tensor) const {
  const auto found = target_.names.find(&tensor);
  return found == target_.names.end() ? tensor.name : found->second;
}

TypeSyntax Lowering::type_of_input(const NetworkTensor& input) const {
  TypeSyntax type = *input.declared;
  if (network_.options().has_implicit_batch) {
    type.shape->insert(type.shape->begin(),
                       target_.max_batch == 1 ? ExtentSyntax{.number = 1} : ExtentSyntax{.name = "batch"});
  }
  return type;
}

OnnxValue Lowering::declare(const NetworkTensor& source) {
  if (source.constant) return {constant(region_.graph(), *source.constant)};
  const TypeSyntax type = type_of_input(source);
  if (!type.dtype || !type.shape || type.is_sequence || type.is_optional) return {};
  Dims dims;
  for (const auto& [number, name] : *type.shape) {
    const Dim symbol = Dim::symbol(name.empty() ? fmt::format("{}.{}", source.name, dims.size()) : name);
    dims.push_back(number ? Dim(*number) : name.empty() ? symbol : symbols_.try_emplace(name, symbol).first->second);
  }
  return {region_.graph().add_parameter({*type.dtype, dims})};
}

OnnxValue Lowering::find(const NetworkTensor& tensor) {
  if (const Layer* layer = tensor.producer)
    return lowered(*layer).outputs.at(std::ranges::find(layer->outputs, &tensor) - layer->outputs.begin());
  const auto found = sources_.find(&tensor);
  return found != sources_.end() ? found->second : sources_[&tensor] = declare(tensor);
}

Value Lowering::value_of(const NetworkTensor& tensor) {
  const OnnxValue value = find(tensor);
  return value.tensor() != nullptr ? *value.tensor() : Value();
}

const Lowering::Fragment& Lowering::fragment_of(const Layer& layer) { return lowered(layer).fragment; }

/// Outputs are left unknown where the importer would defer the node.
OnnxValues Lowering::import_parsed(const Layer& layer) {
  OnnxValues outputs(layer.outputs.size());
  Scope scope(region_, network_.opsets(), network_.functions());
  NodeSyntax node = *layer.node;
  node.inputs.clear();
  for (const NetworkTensor* input : layer.inputs) node.inputs.push_back(input != nullptr ? input->name : "");
  for (const NetworkTensor* tensor : tensors_read_by(network_, layer)) {
    const OnnxValue value = find(*tensor);
    if (value.is_omitted()) return outputs;
    scope.define(tensor->name, value);
  }
  for (const NetworkTensor* tensor : layer.captures) scope.define(tensor->onnx_name, find(*tensor));
  try {
    scope.import_node(node);
  } catch (const Undecided&) {
    return outputs;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!node.outputs[i].empty()) outputs[i] = *scope.find(node.outputs[i]);
  }
  return outputs;
}

/// With a stack of its own, since a network may be thousands of layers deep.
const Lowering::Lowered& Lowering::lowered(const Layer& wanted) {
  if (const auto found = layers_.find(&wanted); found != layers_.end()) return found->second;
  const FoldingAllowance allowance(kWeightBytesToFold);
  std::vector<const Layer*> path = {&wanted};
  std::unordered_set<const Layer*> seen = {&wanted};
  const auto is_pending = [&](const NetworkTensor* x) {
    return x->producer != nullptr && !layers_.contains(x->producer);
  };
  while (!path.empty()) {
    const Layer& layer = *path.back();
    const std::vector<const NetworkTensor*> read = tensors_read_by(network_, layer);
    if (const auto pending = std::ranges::find_if(read, is_pending); pending != read.end()) {
      if (!seen.insert(path.emplace_back((*pending)->producer)).second)
        throw Error(fmt::format("layer \"{}\" depends on its own output", layer.name), "use a loop's recurrence");
      continue;
    }
    Lowered result;
    if (layer.node) {
      result.outputs = import_parsed(layer);
    } else {
      for (const Value& output : LayerWriter(*this, layer, result.fragment).write()) result.outputs.push_back({output});
    }
    layers_[&layer] = std::move(result);
    path.pop_back();
  }
  return layers_.at(&wanted);
}

void Lowering::forget(const Layer& changed) {
  const auto is_stale = [&](const NetworkTensor* x) {
    return x->producer != nullptr && !layers_.contains(x->producer);
  };
  for (bool has_erased = layers_.erase(&changed) > 0; has_erased;) {
    has_erased = false;
    for (const Layer& layer : network_.layers()) {
      if (layers_.contains(&layer) && std::ranges::any_of(tensors_read_by(network_, layer), is_stale))
        has_erased = layers_.erase(&layer) > 0;
    }
  }
}

bool Lowering::decides_an_extent(const NetworkTensor& tensor) {
  for (const NetworkTensor* output : network_.outputs()) find(*output);
  const Value start = value_of(tensor);
  Values pending;
  if (start) pending.push_back(start);
  std::unordered_set<const Node*> seen;
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (!is_small(value.type())) continue;
    for (const Use& use : value.uses()) {
      if (use.user->op() == Op::kReadDim) return true;
      if (!seen.insert(use.user).second) continue;
      for (const Value& result : use.user->results()) pending.push_back(result);
    }
  }
  return false;
}

}  // namespace camshaft::tensorrt
