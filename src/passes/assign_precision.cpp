// docs/passes.md gives the rules in words.
#include <algorithm>

#include "ir/builder.h"
#include "passes/log_spectra.h"
#include "passes/passes.h"
#include "passes/queries.h"
#include "passes/value_ranges.h"

namespace camshaft {
namespace {

using enum ScalarFunction;

/// A matmul no deeper than this that feeds sensitive arithmetic transforms coordinates.
constexpr int64_t kGeometricDepth = 4;

bool is_storage_float(Value value) { return compute_type(value.dtype()) == DType::kFloat32; }

/// Whether rounding this operand to half precision would change the result by much more than that rounding.
bool amplifies_rounding(const Use& use) {
  const Node& user = *use.user;
  if (user.op() == Op::kReduce) return !is_float(user.result().dtype());
  if (user.op() != Op::kMap) {
    return user.op() == Op::kSoftmax || user.op() == Op::kSort || user.op() == Op::kNms || user.op() == Op::kPrefix;
  }
  switch (function_of(user)) {
    case kFloor:
    case kCeil:
    case kRound:
    case kRem:
    case kMod:
    case kLog:
    case kRsqrt:
    case kSin:
    case kCos:
    case kTan:
    case kAcos:
    case kAsin:
    case kAtanh: return true;
    case kCast: return is_integer(user.result().dtype());
    case kDiv: return use.operand == 1;
    default: return false;
  }
}

/// Whether the node compares two values, of which one may have been selected from the other, as in x == max(x).
bool compares_values(const Node& node) {
  if (node.op() != Op::kMap) return false;
  const ScalarFunction function = function_of(node);
  return (function == kEqual || function == kLess || function == kLessEqual) &&
         std::ranges::none_of(node.operands(), [](Value x) { return is_constant(x); });
}

/// Whether each element of the node's first result is one of its operands' elements, up to its sign.
bool selects_elements(const Node& node) {
  if (node.op() == Op::kReduce || node.op() == Op::kPool) {
    return combiner_of(node) == Combiner::kMin || combiner_of(node) == Combiner::kMax;
  }
  constexpr ScalarFunction kSelections[] = {kMin, kMax, kSelect, kAbs, kNeg, kIdentity};
  return node.op() == Op::kSort || (node.op() == Op::kMap && std::ranges::count(kSelections, function_of(node)) > 0);
}

/// What a value's users ask of it.
struct Demand {
  bool is_result = false;     ///< Its elements reach a result of the graph unchanged.
  bool is_sensitive = false;  ///< They reach arithmetic that amplifies rounding.
  bool feeds_layer = false;   ///< Something other than maps and copies follows.
  bool only_half = true;      ///< Every user would round it to half precision first.
  bool is_compared = false;   ///< Its elements reach a comparison with another value, so no copy may be rounded.
};

/// Chooses a storage type for each value of one graph, and then applies the choices.
class PrecisionPlan {
 public:
  PrecisionPlan(Graph& graph, bool is_region, DType storage, const NodePatterns& kept)
      : storage_(storage),
        kept_(kept),
        nodes_(graph.ordered_nodes()),
        ranges_(nodes_, is_region),
        log_spectra_(find_log_spectra(nodes_, ranges_)),
        matrix_types_(graph.id_limit()) {
    for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
      for (const Value value : (*node)->results()) demands_.emplace(value, demand_on(value));
      if (matrix_operand_count(**node) > 0) matrix_types_[(*node)->id()] = choose_matrix_type(**node);
    }
    for (const Node* node : nodes_) {
      for (const Value value : node->results()) types_.emplace(value, choose_type(value));
    }
  }

  void apply() {
    std::vector<std::pair<Use, DType>> conversions;
    for (const auto* node : nodes_) {
      for (const Value value : node->results()) {
        for (const Use& use : value.uses()) {
          const std::optional<DType> required = required_type(use);
          if (required && *required != types_.at(value)) conversions.emplace_back(use, *required);
        }
      }
    }
    for (const auto& [value, dtype] : types_) value.node().set_dtype(value.index(), dtype);
    for (const auto& [use, dtype] : conversions) {
      const Graph::OriginScope scope(use.user->graph(), use.user->origins());
      use.user->set_operand(use.operand, stored_as(use.user->operand(use.operand), dtype));
    }
  }

 private:
  /// The type in which `value` is stored if half precision is safe for it.
  DType narrow_type(Value value) const { return is_half(value.dtype()) ? value.dtype() : storage_; }

  /// Whether the node reads and writes float32, whatever the ranges are.
  bool is_kept(const Node& node) const { return kept_.matches(node) || log_spectra_.contains(&node); }

  static bool is_data_operand(const Use& use) { return use.operand < std::ssize(data_operands(*use.user)); }

  /// A residual stream is not as sensitive as what one layer does with it.
  bool joins_activations(Value map) const {
    const auto is_stream = [&](Value x) { return ranges_[x].is_activation && x.op() != Op::kBroadcast; };
    return map.is_map(kAdd) && std::ranges::all_of(map.node().operands(), is_stream);
  }

  Demand demand_of(const Use& use) const {
    const Node& user = *use.user;
    if (user.op() == Op::kReturn) return {.is_result = true, .only_half = is_half(user.operand(use.operand).dtype())};
    if (is_data_operand(use)) return demands_.at(user.result());
    if (computes(user.op()) && is_kept(user)) return {.is_sensitive = true, .feeds_layer = true, .only_half = false};
    if (use.operand < matrix_operand_count(user)) {
      return {.feeds_layer = true, .only_half = is_half(matrix_types_[user.id()])};
    }
    if (user.op() != Op::kMap)
      return {.is_sensitive = amplifies_rounding(use), .feeds_layer = true, .only_half = false};
    const Demand& later = demands_.at(user.result());
    const bool inherits = later.is_sensitive && is_float(user.result().dtype()) && !joins_activations(user.result());
    return {.is_sensitive = inherits || amplifies_rounding(use), .feeds_layer = later.feeds_layer, .only_half = false};
  }

  Demand demand_on(Value value) const {
    Demand all;
    for (const Use& use : value.uses()) {
      const Demand one = demand_of(use);
      const bool is_compared = one.is_compared || compares_values(*use.user) ||
                               (selects_elements(*use.user) && demands_.at(use.user->result(0)).is_compared);
      all = {all.is_result || one.is_result, all.is_sensitive || one.is_sensitive, all.feeds_layer || one.feeds_layer,
             all.only_half && one.only_half, all.is_compared || is_compared};
    }
    return all;
  }

  DType choose_matrix_type(const Node& node) const {
    const Value left = node.operand(0);
    if (!is_storage_float(left)) return left.dtype();
    const bool is_geometric = node.op() == Op::kMatmul && demands_.at(node.result()).is_sensitive &&
                              provably_le(left.dim(-1), kGeometricDepth);
    return ranges_.matrices_fit_half(node) && !is_geometric && !is_kept(node) ? narrow_type(left) : DType::kFloat32;
  }

  DType choose_type(Value value) const {
    if (value.op() == Op::kSort && is_storage_float(value) && demands_.at(value).is_compared) return DType::kFloat32;
    const bool is_fixed = value.is_map(kCast) || value.is_map(kBitcast) || value.node().result_count() > 1;
    if (!is_storage_float(value) || is_fixed) return value.dtype();
    if (moves_elements(value.op())) return choose_moved_type(value);
    if (!computes(value.op())) return value.dtype();
    if (is_kept(value.node())) return DType::kFloat32;
    return demands_.at(value).only_half || is_worth_narrowing(value) ? narrow_type(value) : DType::kFloat32;
  }

  bool is_worth_narrowing(Value value) const {
    const Estimate& estimate = ranges_[value];
    const Demand& demand = demands_.at(value);
    // After the last layer there is little left to save, so the arithmetic that makes the results stays exact.
    const bool ends_network = demand.is_result && !(demand.feeds_layer && is_product(value));
    return estimate.is_activation && estimate.range <= Range::kOrdinary && !ends_network && !demand.is_sensitive &&
           !demand.is_compared && (demand.feeds_layer || is_product(value));
  }

  /// A copy is stored as its varying operands are, and constants follow if they can.
  DType choose_moved_type(Value value) const {
    if (demands_.at(value).only_half) return narrow_type(value);
    std::optional<DType> shared;
    for (const Value operand : data_operands(value.node())) {
      if (is_constant(operand)) continue;
      shared = !shared || shared == types_.at(operand) ? types_.at(operand) : DType::kFloat32;
    }
    if (!shared) return is_worth_narrowing(value) ? narrow_type(value) : value.dtype();
    const bool constants_fit =
        is_half(value.dtype()) || ranges_[value].range <= Range::kOrdinary || data_operands(value.node()).size() == 1;
    return constants_fit ? *shared : DType::kFloat32;
  }

  /// Nothing where the user takes any storage. To be called before types change.
  std::optional<DType> required_type(const Use& use) const {
    const Node& user = *use.user;
    const Value operand = user.operand(use.operand);
    if (!is_storage_float(operand)) return std::nullopt;
    if (is_data_operand(use) || user.op() == Op::kSort) return types_.at(user.result(0));
    if (use.operand < matrix_operand_count(user)) return matrix_types_[user.id()];
    const bool takes_any = computes(user.op()) && !(user.op() == Op::kMap && function_of(user) == kBitcast);
    return takes_any ? std::nullopt : std::optional(operand.dtype());
  }

  DType storage_;
  const NodePatterns& kept_;
  std::vector<Node*> nodes_;
  ValueRanges ranges_;
  std::unordered_set<const Node*> log_spectra_;
  ValueMap<Demand> demands_;
  std::vector<DType> matrix_types_;  ///< By node id.
  ValueMap<DType> types_;
};

bool has_half_values(const Graph& graph) {
  return std::ranges::any_of(graph.all_nodes(), [](const Node* node) {
    return std::ranges::any_of(node->result_types(), [](const Type& type) { return is_half(type.dtype); });
  });
}

}  // namespace

void assign_precision(Graph& graph, DType storage, const NodePatterns& kept) {
  for_each_graph(graph, [&](Graph& each) {
    if (!is_half(storage) && !has_half_values(each)) return;
    each.remove_dead_nodes();
    PrecisionPlan(each, &each != &graph, storage, kept).apply();
  });
}

}  // namespace camshaft
