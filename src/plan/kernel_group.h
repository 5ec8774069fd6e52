#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace camshaft {

/// Whether any one element of the node's result can be computed alone: sources other than constants, maps,
/// re-indexing and gather. Every other primitive or composite is an anchor, which dictates its kernel's loops.
bool is_elemental(const Node& node);

/// Nodes that run as one unit. Those before the anchor compute its operands on the fly, and those after it are its
/// epilogue: maps and reshapes that take each element of its result to the same position of outputs[0], and whatever
/// computes their other operands. Cheap nodes may belong to several groups.
struct KernelGroup {
  /// Null for a plain loop over the elements of outputs[0].
  const Node* anchor = nullptr;
  /// A reduce or moments of outputs[0] that the back end takes on the way out. Its results follow in `outputs`.
  const Node* summary = nullptr;
  /// Operands before users.
  std::vector<const Node*> nodes;
  /// Values read from memory: parameters, constants and other groups' outputs. Scalar constants that only elemental
  /// nodes read are literals instead.
  Values inputs;
  /// Values written to memory. Without an epilogue, these are all the anchor's results, used or not.
  Values outputs;
  /// If set, there is nothing to compute: outputs[0] is the part of inputs[0] that begins at this element.
  std::optional<Dim> view_offset;
};

/// A value's elements as positions in another value's memory: offset + the sum of index * stride, in elements.
struct StridedView {
  Value base;
  Dim offset;
  Dims strides;
};

/// Follows reshapes, transposes, slices and broadcasts from `value` back to the first value that `is_base` accepts.
/// Nothing if another node is in the way, or if no strides describe the result. Axes of extent 1 get stride 0.
std::optional<StridedView> strided_view(Value value, const std::function<bool(Value)>& is_base);
/// The same, back to one of the group's inputs.
std::optional<StridedView> strided_view(Value value, const KernelGroup& group);

/// What a back end's kernels can absorb.
class FusionRules {
 public:
  virtual ~FusionRules() = default;
  /// Whether the anchor's kernel can evaluate any elemental nodes as it reads this operand.
  virtual bool computes_operand(const Node& anchor, int operand) const = 0;
  /// Otherwise, whether it can read the operand through these strides. If not, the operand is one of its inputs.
  virtual bool reads_strided(const Node& anchor, int operand, const StridedView& view) const = 0;
  /// Whether it can apply elemental nodes to its one result before storing it.
  virtual bool takes_epilogue(const Node& anchor) const = 0;
  /// Whether it can also compute `summary`, a reduce or moments of what it stores.
  virtual bool takes_summary(const Node& /*anchor*/, const Node& /*summary*/) const { return false; }
};

/// Splits the graph's work into groups, each after those it depends on. Regions are not entered. Parameters and
/// constants are in no group. A node for which `runs_apart` holds (host work, control flow, read_dim) is the anchor and
/// only node of its group, and its inputs are exactly its operands.
std::vector<KernelGroup> group_kernels(const Graph& graph, const FusionRules& rules,
                                       const std::function<bool(const Node&)>& runs_apart);

/// The symbols whose values decide what the group does.
Dims symbols_of(const KernelGroup& group);
/// Equal for groups that do the same work on the same shapes, whatever their inputs hold.
std::string structure_of(const KernelGroup& group);
/// The ONNX nodes inside the group, each once.
Origins origins_of(const KernelGroup& group);

}  // namespace camshaft
