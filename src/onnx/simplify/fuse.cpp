#include "onnx/simplify/fuse.h"

#include <algorithm>
#include <cmath>

#include "base/dtypes.h"

namespace camshaft {
namespace {

using Numbers = std::vector<double>;

/// x * scale + shift, on each channel.
struct Affine {
  Numbers scale;
  Numbers shift;
};

class Fuser {
 public:
  Fuser(GraphSyntax& graph, Facts& facts, Editor& editor) : graph_(graph), facts_(facts), editor_(editor) {
    for (const ValueSyntax& output : graph.outputs) ++use_counts_[output.name];
    for (const NodeSyntax& node : graph.nodes) {
      for (const std::string* name : names_used_by(node)) ++use_counts_[*name];
    }
  }

  void run() {
    for (NodeSyntax& node : std::exchange(graph_.nodes, {})) {
      if (try_merge(node)) continue;
      const bool can_absorb =
          editor_.is_standard(node) && (node.op_type == "Conv" || node.op_type == "MatMul") && node.inputs.size() >= 2;
      if (can_absorb && use_counts_[node.outputs[0]] == 1) anchors_[node.outputs[0]] = graph_.nodes.size();
      graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  bool try_merge(const NodeSyntax& node) {
    if (!editor_.is_standard(node) || node.outputs.size() != 1 || node.inputs.size() < 2) return false;
    for (int position = 0; position < 2; ++position) {
      const auto found = anchors_.find(node.inputs[position]);
      if (found == anchors_.end()) continue;
      const size_t index = found->second;
      NodeSyntax& anchor = graph_.nodes[index];
      const bool is_conv = anchor.op_type == "Conv";
      if (!(is_conv ? try_merge_into_conv(anchor, node, position) : try_make_gemm(anchor, node, position))) continue;
      editor_.note_removed(node, is_conv ? "merged into the weights of the Conv before it"
                                         : "merged with the MatMul before it, as a Gemm");
      anchor.outputs = node.outputs;
      if (is_conv && use_counts_[node.outputs[0]] == 1) anchors_[node.outputs[0]] = index;
      return true;
    }
    return false;
  }

  /// A constant that varies at most along the channels of a Conv's output, with an element for each.
  std::optional<Numbers> per_channel(const std::string& name, const Tensor& weights) const {
    const Tensor* tensor = facts_.initializer(name);
    if (tensor == nullptr || tensor->dtype() != weights.dtype() || tensor->rank() > weights.rank()) return std::nullopt;
    const int64_t channels = weights.shape()[0];
    if (tensor->element_count() == 1) return Numbers(channels, to_doubles(*tensor)[0]);
    const int axis = tensor->rank() - (weights.rank() - 1);
    if (axis < 0 || tensor->shape()[axis] != channels || tensor->element_count() != channels) return std::nullopt;
    return to_doubles(*tensor);
  }

  std::optional<Numbers> vector_of(const std::string& name, int64_t count) const {
    const Tensor* tensor = facts_.initializer(name);
    const bool suits = tensor != nullptr && is_float(tensor->dtype()) && tensor->shape() == Shape{count};
    return suits ? std::optional(to_doubles(*tensor)) : std::nullopt;
  }

  std::optional<Affine> normalization_of(const NodeSyntax& node, int64_t channels) const {
    const auto* training = find_attribute<int64_t>(node, "training_mode");
    if (node.inputs.size() != 5 || (training != nullptr && *training != 0)) return std::nullopt;
    const std::optional<Numbers> scale = vector_of(node.inputs[1], channels);
    const std::optional<Numbers> bias = vector_of(node.inputs[2], channels);
    const std::optional<Numbers> mean = vector_of(node.inputs[3], channels);
    const std::optional<Numbers> variance = vector_of(node.inputs[4], channels);
    if (!scale || !bias || !mean || !variance) return std::nullopt;
    const auto* epsilon = find_attribute<double>(node, "epsilon");
    Affine affine{*scale, *bias};
    for (int64_t channel = 0; channel < channels; ++channel) {
      affine.scale[channel] /= std::sqrt((*variance)[channel] + (epsilon != nullptr ? *epsilon : 1e-5F));
      affine.shift[channel] -= (*mean)[channel] * affine.scale[channel];
    }
    return affine;
  }

  /// What `node` does to its input at `position`.
  std::optional<Affine> affine_of(const NodeSyntax& node, int position, const Tensor& weights) const {
    const int64_t channels = weights.shape()[0];
    if (node.op_type == "BatchNormalization" && position == 0) return normalization_of(node, channels);
    if (node.op_type != "Mul" && node.op_type != "Add") return std::nullopt;
    const std::optional<Numbers> operand = per_channel(node.inputs[1 - position], weights);
    if (!operand) return std::nullopt;
    return node.op_type == "Mul" ? Affine{*operand, Numbers(channels, 0)} : Affine{Numbers(channels, 1), *operand};
  }

  std::string add_initializer(const std::string& stem, DType dtype, const Shape& shape, const Numbers& numbers) {
    const NamedTensor& added = graph_.initializers.emplace_back(
        NamedTensor{editor_.fresh_name(stem), tensor_of_doubles(dtype, shape, numbers)});
    facts_.learn_constant(added.name, added.tensor);
    use_counts_[added.name] = 1;
    return added.name;
  }

  bool try_merge_into_conv(NodeSyntax& conv, const NodeSyntax& node, int position) {
    const Tensor* held = facts_.initializer(conv.inputs[1]);
    // Scaled half weights could overflow, or lose their small values.
    if (held == nullptr || !is_float(held->dtype()) || is_half(held->dtype()) || held->rank() < 3 ||
        held->element_count() == 0)
      return false;
    const Tensor weights = *held;
    const int64_t channels = weights.shape()[0];
    const bool has_bias = conv.inputs.size() > 2 && !conv.inputs[2].empty();
    std::optional<Numbers> bias = has_bias ? vector_of(conv.inputs[2], channels) : Numbers(channels, 0);
    const std::optional<Affine> affine = affine_of(node, position, weights);
    const auto is_finite = [](double number) { return std::isfinite(number); };
    if (!bias || !affine || !std::ranges::all_of(affine->scale, is_finite)) return false;

    if (affine->scale != Numbers(channels, 1)) {
      // A scaled copy of shared weights would make the file larger.
      if (use_counts_[conv.inputs[1]] > 1) return false;
      Numbers scaled = to_doubles(weights);
      for (size_t i = 0; i < scaled.size(); ++i) scaled[i] *= affine->scale[i / (scaled.size() / channels)];
      conv.inputs[1] = add_initializer(conv.name + ".weight", weights.dtype(), weights.shape(), scaled);
    }
    for (int64_t channel = 0; channel < channels; ++channel) {
      (*bias)[channel] = (*bias)[channel] * affine->scale[channel] + affine->shift[channel];
    }
    conv.inputs.resize(3);
    conv.inputs[2] = add_initializer(conv.name + ".bias", weights.dtype(), {channels}, *bias);
    return true;
  }

  bool try_make_gemm(NodeSyntax& product, const NodeSyntax& node, int position) {
    const std::string& bias_name = node.inputs[1 - position];
    const Value a = facts_.value_of(product.inputs[0]);
    const Value b = facts_.value_of(product.inputs[1]);
    const Tensor* bias = facts_.initializer(bias_name);
    if (node.op_type != "Add" || !a || !b || bias == nullptr || a.rank() != 2 || b.rank() != 2 || !is_float(a.dtype()))
      return false;
    if (to_dims(bias->shape()) != Dims{b.dim(1)} && to_dims(bias->shape()) != Dims{1, b.dim(1)}) return false;
    product.op_type = "Gemm";
    product.inputs.push_back(bias_name);
    return true;
  }

  GraphSyntax& graph_;
  Facts& facts_;
  Editor& editor_;
  std::unordered_map<std::string, int> use_counts_;
  std::unordered_map<std::string, size_t> anchors_;  ///< The nodes that can absorb their one user, by output.
};

}  // namespace

void fuse_into_weights(GraphSyntax& graph, Facts& facts, Editor& editor) { Fuser(graph, facts, editor).run(); }

}  // namespace camshaft
