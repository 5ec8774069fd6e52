#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "plan/spacing.h"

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
  /// If set, the epilogue begins at these two slices of the anchor's result, its even and its odd columns, as a gated
  /// layer's does. outputs[0] then has half as many elements.
  Values pairs;
  /// Operands before users.
  std::vector<const Node*> nodes;
  /// Values read from memory: parameters, constants and other groups' outputs. Scalar constants that only elemental
  /// nodes read are literals instead.
  Values inputs;
  /// Values written to memory. Without an epilogue, these are all the anchor's results, used or not.
  Values outputs;
  /// If set, there is nothing to compute: outputs[0] begins this many elements after inputs[0] does. It is a part of
  /// that one input, or else the concat that all the inputs were written into.
  std::optional<Dim> view_offset;

  /// If set, outputs[0] has no memory of its own, and begins `offset` elements into that of `whole`.
  struct Home {
    Value whole;
    Dim offset;
  };
  std::optional<Home> home;
  Spacing output_spacing;               ///< Of outputs[0]. The others are dense.
  std::vector<Spacing> input_spacings;  ///< Inputs beyond its end are dense.

  Spacing input_spacing(size_t slot) const { return slot < input_spacings.size() ? input_spacings[slot] : Spacing(); }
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
/// The same, back to `base`, which lies in memory with that spacing.
std::optional<StridedView> strided_view(Value value, Value base, const Spacing& spacing);
/// The same, back to one of the group's inputs.
std::optional<StridedView> strided_view(Value value, const KernelGroup& group);
/// The stride from one row to the next, if each row is contiguous and they all follow at equal steps, as the pixels do
/// in a slice of an image's channels. A row is the last axis.
std::optional<Dim> row_stride(const Dims& dims, const Dims& strides);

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
  /// Whether that epilogue can combine each two columns into one.
  virtual bool takes_pairs(const Node& /*anchor*/) const { return false; }
  /// Whether it can also compute `summary`, a reduce or moments of what it stores.
  virtual bool takes_summary(const Node& /*anchor*/, const Node& /*summary*/) const { return false; }
  /// Whether its epilogue can go on from outputs[0] to a second output, which is a function of each element.
  virtual bool takes_second_output(const Node& /*anchor*/) const { return false; }
  /// How many loads a loop may make for one element, to save storing a value that it needs at several positions.
  virtual int most_repeated_loads() const { return 0; }
  /// Whether gathered rows are stored before they are read across, where each element would look up its own indices.
  virtual bool stores_gathered_rows() const { return false; }
  /// How often a kernel may evaluate each element of a gather or a long formula, before it is split to store that.
  virtual double most_evaluations() const { return std::numeric_limits<double>::infinity(); }
  /// Whether the group's kernel can leave these gaps in outputs[0]. Elemental nodes can read across any that it
  /// accepts.
  virtual bool writes_spaced(const KernelGroup& /*group*/, const Spacing& /*spacing*/) const { return false; }
};

/// Splits the graph's work into groups, each after those it depends on. Regions are not entered. Parameters and
/// constants are in no group. A node for which `runs_apart` holds (host work, control flow, read_dim) is the anchor and
/// only node of its group, and its inputs are exactly its operands.
std::vector<KernelGroup> group_kernels(const Graph& graph, const FusionRules& rules,
                                       const std::function<bool(const Node&)>& runs_apart);

/// Whether only maps and reshapes of the group depend on `input`, so that each element stays at its position.
bool keeps_positions(const KernelGroup& group, Value input);

/// The number of elements, with every unknown extent given one size. That is enough to tell large from small.
double typical_count(Value value);
/// The symbols whose values decide what the group does.
Dims symbols_of(const KernelGroup& group);
/// Equal for groups that do the same work on the same shapes, whatever their inputs hold.
std::string structure_of(const KernelGroup& group);
/// The ONNX nodes inside the group, each once.
Origins origins_of(const KernelGroup& group);

}  // namespace camshaft
