// Follows the rows from the inputs to the outputs. Each value either has no size that depends on their number, and
// then is the same for all of them, or has exactly one axis that holds them. Whatever else it meets is an obstacle.
#include "ir/row_independence.h"

#include <fmt/format.h>

#include <algorithm>

namespace camshaft {
namespace {

/// Where a value keeps the rows: `axis` is a flattened [outer, rows, inner].
struct RowAxis {
  int axis = 0;
  Dim outer = 1;
};

class RowTracker {
 public:
  /// Fails unless the input's first axis is free to hold the rows.
  bool add_input(const Port& input) {
    if (input.kind != Port::Kind::kTensor || !input.dims || input.dims->empty()) return false;
    row_symbols_.push_back(input.dims->front());
    return input.dims->front().is_symbol();
  }

  /// An input that the graph does not read. Its size may still show, so that counts as the number of rows.
  void add_unread_input(const Port& input) {
    if (!input.dims->empty() && input.dims->front().is_symbol()) row_symbols_.push_back(input.dims->front());
  }

  /// Records where the node's results keep the rows. Fails if it may mix them.
  bool follow(const Node& node) {
    if (is_opaque(node) || uses_row_count(node)) return false;
    const bool takes_rows = std::ranges::any_of(node.operands(), [&](Value operand) { return has_rows(operand); });
    const bool makes_rows = node.op() == Op::kParameter || node.op() == Op::kBroadcast;
    for (const Value result : node.results()) {
      if (!takes_rows && !depend_on_rows(result.dims())) continue;
      const std::optional<RowAxis> rows = takes_rows || makes_rows ? locate_rows(result) : std::nullopt;
      if (!rows || (takes_rows && !keeps_rows_apart(node, *rows))) return false;
      row_axes_.emplace(result, *rows);
    }
    return !takes_rows || node.result_count() > 0;
  }

  bool has_one_entry_per_row(Value value) const {
    return has_rows(value) && row_axes_.at(value).axis == 0 && provably_equal(unified(value.dim(0)), rows_);
  }

  bool depends_on_rows(const Dim& dim) const { return mentions(unified(dim), rows_); }

 private:
  /// `dim` with one symbol for the number of rows, whatever each input calls it.
  Dim unified(const Dim& dim) const {
    return substitute(dim, [&](const Dim& symbol) {
      return std::ranges::count(row_symbols_, symbol) > 0 ? std::optional(rows_) : std::nullopt;
    });
  }

  bool depend_on_rows(const Dims& dims) const {
    return std::ranges::any_of(dims, [&](const Dim& dim) { return depends_on_rows(dim); });
  }

  bool has_rows(Value value) const { return row_axes_.contains(value); }

  static bool is_opaque(const Node& node) {
    return !node.regions().empty() || node.op() == Op::kCall || node.op() == Op::kRandomKey;
  }

  bool uses_row_count(const Node& node) const {
    return std::ranges::any_of(node.attributes(), [&](const Attributes::Entry& entry) {
      const Dims* dims = std::get_if<Dims>(&entry.second);
      return dims != nullptr && depend_on_rows(*dims);
    });
  }

  Dim count_before(Value value, int axis) const { return unified(product(std::span(value.dims()).first(axis))); }

  /// The one axis whose extent is a multiple of the rows, with the `outer` that the node's operands agree on.
  std::optional<RowAxis> locate_rows(Value result) const {
    const Dims& dims = result.dims();
    const auto holds_rows = [&](const Dim& dim) { return depends_on_rows(dim); };
    if (std::ranges::count_if(dims, holds_rows) != 1) return std::nullopt;
    const int axis = static_cast<int>(std::ranges::find_if(dims, holds_rows) - dims.begin());
    const std::optional<Dim> outer = outer_of(result, axis);
    if (!outer) return std::nullopt;
    const Dim extent = unified(dims[axis]);
    const Dim inner = substitute(extent, rows_, 1) / *outer;
    return provably_equal(extent, *outer * rows_ * inner) ? std::optional(RowAxis{axis, *outer}) : std::nullopt;
  }

  std::optional<Dim> outer_of(Value result, int axis) const {
    if (result.op() == Op::kReshape) return outer_after_reshape(result, axis);
    std::optional<Dim> outer;
    for (const Value operand : result.node().operands()) {
      if (!has_rows(operand)) continue;
      const RowAxis& rows = row_axes_.at(operand);
      if (!provably_equal(unified(operand.dim(rows.axis)), unified(result.dim(axis)))) return std::nullopt;
      if (outer && !provably_equal(*outer, rows.outer)) return std::nullopt;
      outer = rows.outer;
    }
    return outer.value_or(1);
  }

  /// Elements keep their order, so as many blocks must come before the rows as did in the operand.
  std::optional<Dim> outer_after_reshape(Value result, int axis) const {
    const RowAxis& source = row_axes_.at(result.operand(0));
    const Dim blocks = count_before(result.operand(0), source.axis) * source.outer;
    const Dim before = count_before(result, axis);
    if (provably_equal(before, 0)) return std::nullopt;
    const Dim outer = blocks / before;
    return provably_equal(outer * before, blocks) && !provably_equal(outer, 0) ? std::optional(outer) : std::nullopt;
  }

  /// Whether the operands that hold rows are the first `count` at most.
  bool only_leading_operands_have_rows(const Node& node, int count) const {
    return std::none_of(node.operands().begin() + count, node.operands().end(), [&](Value x) { return has_rows(x); });
  }

  bool operands_keep_rows_in(const Node& node, int axis) const {
    return std::ranges::all_of(node.operands(), [&](Value x) { return !has_rows(x) || row_axes_.at(x).axis == axis; });
  }

  bool indexes_rows(const Node& node, int index_count) const {
    if (!has_rows(node.operand(0))) return false;
    const int axis = row_axes_.at(node.operand(0)).axis;
    return axis >= axis_of(node) && axis < axis_of(node) + index_count;
  }

  /// For a node whose result keeps its operands' row axis whole, which already rules out reducing, contracting,
  /// padding or joining along it.
  bool keeps_rows_apart(const Node& node, const RowAxis& rows) const {
    switch (node.op()) {
      case Op::kReshape:
      case Op::kTranspose:
      case Op::kMatmul: return true;
      case Op::kIntegerMatmul: return !has_rows(node.operand(2));
      case Op::kMap:
      case Op::kQuantize:
      case Op::kDequantize:
      case Op::kDequantizeBlocks:
      case Op::kBroadcast:
      case Op::kPad:
      case Op::kReduce:
      case Op::kMoments: return operands_keep_rows_in(node, rows.axis);
      case Op::kSlice: return operands_keep_rows_in(node, rows.axis) && node.attributes().ints("steps")[rows.axis] == 1;
      case Op::kConcat:
      case Op::kPrefix:
      case Op::kSort:
      case Op::kSoftmax: return operands_keep_rows_in(node, rows.axis) && rows.axis != axis_of(node);
      case Op::kNormalize: return rows.axis < axis_of(node);
      case Op::kGather: return !indexes_rows(node, node.operand_count() - 1);
      case Op::kScatter:
        return !indexes_rows(node, node.operand_count() - 2) && only_leading_operands_have_rows(node, 2);
      case Op::kConv:
      case Op::kIntegerConv:
      case Op::kPool:
      case Op::kGroupNorm:
        return rows.axis == 0 && operands_keep_rows_in(node, 0) && only_leading_operands_have_rows(node, 1);
      case Op::kFourier:
      case Op::kInverse:
      case Op::kAttention:
      case Op::kCappedAttention: return rows.axis == 0 && operands_keep_rows_in(node, 0);
      default: return false;
    }
  }

  const Dim rows_ = Dim::symbol("rows", {1, kMaxExtent});
  Dims row_symbols_;
  ValueMap<RowAxis> row_axes_;
};

std::string describe(const OriginRef& origin) {
  if (!origin) return "a node";
  return origin->name.empty() ? fmt::format("a {} node", origin->op_type)
                              : fmt::format("node \"{}\" ({})", origin->name, origin->op_type);
}

}  // namespace

std::optional<std::string> find_row_dependence(const Model& model) {
  if (model.inputs.empty()) return "the model has no inputs";
  if (model.deferred) return "part of the model is not known until it runs";
  RowTracker tracker;
  std::span<const Value> parameters = model.graph->parameters();
  for (const Port& input : model.inputs) {
    const bool is_unread_optional = input.kind == Port::Kind::kOptionalTensor && input.dims &&
                                    parameters[0].uses().empty() && parameters[1].uses().empty();
    if (is_unread_optional) {
      tracker.add_unread_input(input);
    } else if (!tracker.add_input(input)) {
      return fmt::format("input \"{}\" has no first axis of free size", input.name);
    }
    parameters = parameters.subspan(is_unread_optional ? 2 : 1);
  }
  for (const Node* node : model.graph->ordered_nodes()) {
    if (tracker.follow(*node)) continue;
    if (node->op() == Op::kParameter) return "an input has the number of rows on a second axis";
    return describe(node->origin()) + " may mix rows, or depend on their number";
  }
  for (const Guard& guard : model.graph->guards()) {
    if (tracker.depends_on_rows(guard.condition)) return describe(guard.origin) + " restricts the number of rows";
  }
  // Only a plain tensor passes, and it is one result, so the two lists stay in step.
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    const Port& output = model.outputs[i];
    if (output.kind != Port::Kind::kTensor || !tracker.has_one_entry_per_row(model.graph->results()[i])) {
      return fmt::format("output \"{}\" does not have the rows as its first axis", output.name);
    }
  }
  return std::nullopt;
}

}  // namespace camshaft
