// Operators of ai.onnx.ml.
#include <cmath>
#include <limits>
#include <numbers>

#include "ir/composites.h"
#include "onnx/operators/counted_loop.h"
#include "onnx/operators/lowering.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

Values import_array_feature_extractor(const OnnxNode& node) {
  const Value x = node.input_of_min_rank(0, 1);
  const Value indices = node.input(1);
  return {gather(x.rank() == 1 ? unsqueeze(x, 0) : x, -1, {reshape(indices, {indices.element_count()})})};
}

Values import_binarizer(const OnnxNode& node) {
  const Value x = node.input(0);
  return {cast(less(node.real("threshold", 0), is_float(x.dtype()) ? x : cast(x, DType::kFloat64)), x.dtype())};
}

/// LabelEncoder's keys or values, from whichever attribute holds them.
Value read_labels(const OnnxNode& node, const std::string& role) {
  Graph& graph = node.graph();
  if (node.has_attribute(role + "_strings")) return constant(graph, string_vector(node.texts(role + "_strings")));
  if (node.has_attribute(role + "_int64s")) return int_vector(graph, node.ints(role + "_int64s"));
  if (node.has_attribute(role + "_floats")) return real_vector(graph, DType::kFloat32, node.reals(role + "_floats"));
  const Tensor labels = node.tensor(role + "_tensor");
  return constant(graph, labels.reshaped({labels.element_count()}));
}

Value default_label(const OnnxNode& node, DType dtype) {
  Graph& graph = node.graph();
  if (node.has_attribute("default_tensor")) return reshape(constant(graph, node.tensor("default_tensor")), {1});
  if (dtype == DType::kString) return constant(graph, string_vector({node.text("default_string", "_Unused")}));
  if (is_float(dtype)) return real_vector(graph, dtype, {node.real("default_float", -0.0)});
  return cast(int_vector(graph, {node.integer("default_int64", -1)}), dtype);
}

Values import_label_encoder(const OnnxNode& node) {
  const Value x = node.input(0);
  const Value keys = read_labels(node, "keys");
  const Value values = read_labels(node, "values");
  if (keys.dtype() != x.dtype()) node.fail({.cause = "the keys are not of the input's type"});
  if (keys.dims() != values.dims()) node.fail({.cause = "the keys and values differ in number"});
  const Value positions = call_host("find_keys", {x, keys}, {}, {{DType::kInt64, x.dims()}})[0];
  return {gather(concat({values, default_label(node, values.dtype())}, 0), 0, {positions})};
}

/// TreeEnsemble's trees. A place is a node's number, or the number of nodes plus a leaf's number.
class Forest {
 public:
  explicit Forest(const OnnxNode& node)
      : node_(node),
        modes_(to_ints(node.tensor("nodes_modes"))),
        leaf_count_(std::ssize(node.ints("leaf_targetids"))),
        if_true_(read_places("nodes_truenodeids", "nodes_trueleafs")),
        if_false_(read_places("nodes_falsenodeids", "nodes_falseleafs")),
        roots_(node.ints("tree_roots")) {
    for (const int64_t root : roots_) require_within(root, node_count(), "tree_roots");
    for (const int64_t mode : modes_) require_within(mode, kMember + 1, "nodes_modes");
  }

  /// The leaf that each row of x reaches in each tree. All of them step down together, and wait once at a leaf.
  Value find_leaves(Value x) const {
    Graph& graph = node_.graph();
    const Value start = broadcast(int_vector(graph, roots_), {x.dim(0), std::ssize(roots_)});
    CountedLoop loop(node_, depth(), {start});
    const Value place = loop.state(0);
    const Value at = min(place, node_count() - 1);
    const Value feature = look_up(at, per_node(node_.ints("nodes_featureids")));
    const Value value = gather(loop.capture(x), 0, {positions_along(loop.body(), x.dim(0), 0, 2), feature});
    const Value next = select(passes(value, at), look_up(at, if_true_), look_up(at, if_false_));
    return loop.finish({select(less(place, node_count()), next, place)})[0] - node_count();
  }

 private:
  enum Mode : uint8_t { kLessEqual, kLess, kGreaterEqual, kGreater, kEqual, kNotEqual, kMember };

  int64_t node_count() const { return std::ssize(modes_); }
  static Value look_up(Value at, const Ints& table) { return gather(int_vector(at.graph(), table), 0, {at}); }

  template <class T>
  std::vector<T> per_node(std::vector<T> values) const {
    if (values.size() != modes_.size()) node_.fail({.cause = "the nodes_* attributes differ in length"});
    return values;
  }

  void require_within(int64_t number, int64_t count, std::string_view name) const {
    if (number < 0 || number >= count)
      node_.fail({.cause = fmt::format("{} holds {}, which is out of range", name, number)});
  }

  Ints read_places(std::string_view numbers_name, std::string_view is_leaf_name) const {
    Ints places = per_node(node_.ints(numbers_name));
    const Ints is_leaf = per_node(node_.ints(is_leaf_name));
    for (size_t i = 0; i < places.size(); ++i) {
      require_within(places[i], is_leaf[i] != 0 ? leaf_count_ : node_count(), numbers_name);
      if (is_leaf[i] != 0) places[i] += node_count();
    }
    return places;
  }

  int64_t depth() const {
    int64_t levels = 0;
    for (Ints level = roots_; !level.empty(); ++levels) {
      if (levels == node_count()) node_.fail({.cause = "a tree has a cycle"});
      Ints below;
      for (const int64_t at : level) below.insert(below.end(), {if_true_[at], if_false_[at]});
      std::erase_if(below, [&](int64_t place) { return place >= node_count(); });
      std::ranges::sort(below);
      below.erase(std::unique(below.begin(), below.end()), below.end());
      level = std::move(below);
    }
    return levels;
  }

  /// Each node's set of members as a row, filled out with NaN.
  Tensor member_table(DType dtype) const {
    const std::vector<double> listed = to_doubles(node_.tensor("membership_values"));
    std::vector<std::span<const double>> sets(modes_.size());
    auto next = listed.begin();
    size_t width = 0;
    for (size_t i = 0; i < modes_.size(); ++i) {
      if (modes_[i] != kMember) continue;
      const auto end = std::find_if(next, listed.end(), [](double value) { return std::isnan(value); });
      sets[i] = {next, end};
      width = std::max(width, sets[i].size());
      next = end == listed.end() ? end : end + 1;
    }
    std::vector<double> table(sets.size() * width, std::numeric_limits<double>::quiet_NaN());
    for (size_t i = 0; i < sets.size(); ++i) std::ranges::copy(sets[i], table.data() + i * width);
    return tensor_of_doubles(dtype, {node_count(), static_cast<int64_t>(width)}, table);
  }

  Value passes(Value value, Value at) const {
    Graph& body = value.graph();
    const Value split =
        gather(real_vector(body, value.dtype(), per_node(to_doubles(node_.tensor("nodes_splits")))), 0, {at});
    Values tests{less_equal(value, split), less(value, split),  less_equal(split, value),
                 less(split, value),       equal(value, split), ~equal(value, split)};
    if (std::ranges::count(modes_, kMember) > 0) {
      const Value members = gather(constant(body, member_table(value.dtype())), 0, {at});
      tests.push_back(reduce(equal(members, unsqueeze(value, 2)), {2}, Combiner::kMax, false));
    }
    const Ints missing_is_true = per_node(node_.ints("nodes_missing_value_tracks_true", Ints(modes_.size(), 0)));
    Value passed = is_nan(value) & cast(look_up(at, missing_is_true), DType::kBool);
    const Value mode = look_up(at, modes_);
    for (int64_t i = 0; i < std::ssize(tests); ++i) {
      if (std::ranges::count(modes_, i) > 0) passed = passed | (equal(mode, i) & tests[i]);
    }
    return passed;
  }

  const OnnxNode& node_;
  Ints modes_;
  int64_t leaf_count_;
  Ints if_true_;
  Ints if_false_;
  Ints roots_;
};

/// Combines the leaves' weights for each target. A target that no leaf names scores 0.
Value aggregate_leaves(const OnnxNode& node, Value leaves, DType dtype) {
  enum Aggregate : uint8_t { kAverage, kSum, kMin, kMax };
  Graph& graph = node.graph();
  const Value weights = gather(real_vector(graph, dtype, to_doubles(node.tensor("leaf_weights"))), 0, {leaves});
  const Values places{positions_along(graph, leaves.dim(0), 0, 2),
                      gather(int_vector(graph, node.ints("leaf_targetids")), 0, {leaves})};
  const Value zeros = full(graph, {dtype, {leaves.dim(0), node.positive_integer("n_targets")}}, 0);
  const auto onto = [&](Value start, Combiner combiner) { return scatter(start, 0, places, weights, combiner); };
  switch (node.integer("aggregate_function", kSum)) {
    case kAverage: return onto(zeros, Combiner::kSum) / number_of(graph, leaves.dim(1), dtype);
    case kSum: return onto(zeros, Combiner::kSum);
    case kMin: return onto(onto(zeros, Combiner::kReplace), Combiner::kMin);
    case kMax: return onto(onto(zeros, Combiner::kReplace), Combiner::kMax);
    default: node.fail({.cause = "aggregate_function is not 0, 1, 2 or 3"});
  }
}

/// With Winitzki's approximation of the inverse error function, which ONNX's reference uses too.
Value probit(Value p) {
  constexpr double kA = 0.147;
  const Value x = p * 2.0 - 1.0;
  const Value logarithm = log((1.0 - x) * (1.0 + x));
  const Value middle = logarithm * 0.5 + 2 / (std::numbers::pi * kA);
  return map(ScalarFunction::kSign, {x}) * sqrt(sqrt(middle * middle - logarithm / kA) - middle) * std::numbers::sqrt2;
}

Value post_transform(const OnnxNode& node, Value scores) {
  enum Transform : uint8_t { kNone, kSoftmax, kLogistic, kSoftmaxOfNonZero, kProbit };
  switch (node.integer("post_transform", kNone)) {
    case kNone: return scores;
    case kSoftmax: return softmax(scores, 1);
    case kLogistic: return sigmoid(scores);
    case kSoftmaxOfNonZero: {
      const Value is_zero = less_equal(abs(scores), 1e-7);
      return select(is_zero, 0.0, softmax(select(is_zero, -std::numeric_limits<double>::infinity(), scores), 1));
    }
    case kProbit: return probit(scores);
    default: node.fail({.cause = "post_transform is not 0, 1, 2, 3 or 4"});
  }
}

Values import_tree_ensemble(const OnnxNode& node) {
  node.input_of_rank(0, 2);
  // In float64, so that a lower precision for the engine cannot send a row down another branch.
  const Value x = cast(float_input(node, 0), DType::kFloat64);
  return {cast(post_transform(node, aggregate_leaves(node, Forest(node).find_leaves(x), x.dtype())),
               node.input(0).dtype())};
}

constexpr std::string_view kDomain = "ai.onnx.ml";

constexpr OnnxOperator kOperators[] = {
    {.name = "ArrayFeatureExtractor", .lower = import_array_feature_extractor, .domain = kDomain},
    {.name = "Binarizer", .lower = import_binarizer, .domain = kDomain},
    {.name = "LabelEncoder", .since = 2, .lower = import_label_encoder, .domain = kDomain, .note = "runs on the host"},
    {.name = "TreeEnsemble", .since = 5, .lower = import_tree_ensemble, .domain = kDomain},
};

}  // namespace

OperatorTable classical_operators() { return kOperators; }

}  // namespace camshaft
