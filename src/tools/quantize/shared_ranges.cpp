#include "tools/quantize/shared_ranges.h"

#include <algorithm>

#include "onnx/simplify/editor.h"

namespace camshaft {
namespace {

/// Two bits.
constexpr float kMostWidening = 4;

/// The node's inputs of which its outputs hold only copies.
std::span<const std::string> copied_inputs(const NodeSyntax& node) {
  if (!node.domain.empty() || node.inputs.empty()) return {};
  if (node.op_type == "Concat") return node.inputs;
  const auto* const mode = find_attribute<std::string>(node, "mode");
  const bool is_nearest = node.op_type == "Resize" && (mode == nullptr || *mode == "nearest");
  const bool copies = is_nearest || node.op_type == "Split" || node.op_type == "Slice" || node.op_type == "MaxPool";
  return std::span(node.inputs).first(copies ? 1 : 0);
}

/// Disjoint sets of tensors, each named by one of its members.
class TensorSets {
 public:
  std::string name_of(std::string tensor) const {
    for (auto link = links_.find(tensor); link != links_.end(); link = links_.find(tensor)) tensor = link->second;
    return tensor;
  }

  void join(const std::string& older, const std::string& newer) {
    if (name_of(older) != name_of(newer)) links_.emplace(name_of(newer), name_of(older));
  }

 private:
  std::map<std::string, std::string> links_;
};

}  // namespace

ActivationRanges with_shared_ranges(const GraphSyntax& graph, std::span<const WeightedLayer> layers,
                                    ActivationRanges ranges) {
  TensorSets sets;
  for (const NodeSyntax& node : graph.nodes) {
    for (const std::string& input : copied_inputs(node)) {
      for (const std::string& output : node.outputs) {
        if (!output.empty()) sets.join(input, output);
      }
    }
  }
  const auto reads_image = [](const WeightedLayer& layer) { return layer.is_chosen() && layer.is_conv(); };
  ActivationRanges unions;
  for (const WeightedLayer& layer : layers) {
    if (!reads_image(layer)) continue;
    ActivationRange& whole = unions[sets.name_of(layer.input)];
    whole.low = std::min(whole.low, ranges.at(layer.input).low);
    whole.high = std::max(whole.high, ranges.at(layer.input).high);
  }
  for (const WeightedLayer& layer : layers) {
    if (!reads_image(layer)) continue;
    const ActivationRange& whole = unions.at(sets.name_of(layer.input));
    ActivationRange& own = ranges.at(layer.input);
    if (whole.high - whole.low <= kMostWidening * (own.high - own.low)) own = whole;
  }
  return ranges;
}

}  // namespace camshaft
