// The tree ensembles of ai.onnx.ml. They compute in float64, so that a lower precision for the engine cannot send a row
// down another branch.
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "onnx/operators/axes.h"
#include "onnx/operators/lowering.h"
#include "onnx/operators/predictions.h"
#include "onnx/registry.h"

namespace camshaft {
namespace {

enum Mode : uint8_t { kLessEqual, kLess, kGreaterEqual, kGreater, kEqual, kNotEqual, kMember };

/// All but `roots` have an entry for each node. A place is a node's number, or the number of nodes plus a leaf's
/// number.
struct Trees {
  Ints modes;
  Ints features;
  std::vector<double> splits;
  Ints missing_is_true;
  Ints if_true;
  Ints if_false;
  Ints roots;
};

void require_within(const OnnxNode& node, int64_t number, int64_t count, std::string_view name) {
  if (number < 0 || number >= count) {
    node.fail({.cause = fmt::format("{} holds {}, which is out of range", name, number)});
  }
}

template <class T>
std::vector<T> per_node(const OnnxNode& node, std::vector<T> values) {
  if (values.size() != node.ints("nodes_featureids").size()) {
    node.fail({.cause = "the nodes_* attributes differ in length"});
  }
  return values;
}

/// With what every version of the operators spells alike.
Trees read_tests(const OnnxNode& node, Ints modes, std::vector<double> splits) {
  Trees trees{.modes = per_node(node, std::move(modes)),
              .features = node.ints("nodes_featureids"),
              .splits = per_node(node, std::move(splits)),
              .missing_is_true = node.ints("nodes_missing_value_tracks_true", {})};
  if (trees.missing_is_true.empty()) trees.missing_is_true.resize(trees.modes.size());
  per_node(node, trees.missing_is_true);
  return trees;
}

class Forest {
 public:
  Forest(const OnnxNode& node, Trees trees) : node_(node), trees_(std::move(trees)) {}

  /// The leaf that each row of x reaches in each tree. All of them step down together, and wait once at a leaf.
  Value find_leaves(Value x) const {
    Graph& graph = node_.graph();
    const Value start = broadcast(int_vector(graph, trees_.roots), {x.dim(0), std::ssize(trees_.roots)});
    CountedLoop loop = counted_loop(node_, depth(), {start});
    const Value place = loop.state(0);
    const Value at = min(place, node_count() - 1);
    const Value feature = look_up(at, trees_.features);
    const Value value = gather(loop.capture(x), 0, {positions_along(loop.body(), x.dim(0), 0, 2), feature});
    const Value next = look_up(at + at + cast(passes(value, at), DType::kInt64), children());
    return loop.finish({select(less(place, node_count()), next, place)})[0] - node_count();
  }

 private:
  int64_t node_count() const { return std::ssize(trees_.modes); }
  static Value look_up(Value at, const Ints& table) { return gather(int_vector(at.graph(), table), 0, {at}); }

  /// Each node's place if its test fails, and then if it passes.
  Ints children() const {
    Ints places;
    for (int64_t at = 0; at < node_count(); ++at)
      places.insert(places.end(), {trees_.if_false[at], trees_.if_true[at]});
    return places;
  }

  int64_t depth() const {
    int64_t levels = 0;
    for (Ints level = trees_.roots; !level.empty(); ++levels) {
      if (levels == node_count()) node_.fail({.cause = "a tree has a cycle"});
      Ints below;
      for (const int64_t at : level) below.insert(below.end(), {trees_.if_true[at], trees_.if_false[at]});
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
    std::vector<std::span<const double>> sets(trees_.modes.size());
    auto next = listed.begin();
    size_t width = 0;
    for (size_t i = 0; i < trees_.modes.size(); ++i) {
      if (trees_.modes[i] != kMember) continue;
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
    const Value split = gather(real_vector(body, value.dtype(), trees_.splits), 0, {at});
    Values tests{less_equal(value, split), less(value, split),  less_equal(split, value),
                 less(split, value),       equal(value, split), ~equal(value, split)};
    if (std::ranges::count(trees_.modes, kMember) > 0) {
      const Value members = gather(constant(body, member_table(value.dtype())), 0, {at});
      tests.push_back(reduce(equal(members, unsqueeze(value, 2)), {2}, Combiner::kMax, false));
    }
    // Most forests have one kind of test, and no rule for missing values, so those tables are seldom read.
    Value passed = tests[trees_.modes.front()];
    for (int64_t i = 0; i < std::ssize(tests); ++i) {
      if (i != trees_.modes.front() && std::ranges::count(trees_.modes, i) > 0)
        passed = select(equal(look_up(at, trees_.modes), i), tests[i], passed);
    }
    if (std::ranges::count(trees_.missing_is_true, 0) == node_count()) return passed;
    return passed | (is_nan(value) & cast(look_up(at, trees_.missing_is_true), DType::kBool));
  }

  const OnnxNode& node_;
  Trees trees_;
};

/// What each leaf adds to the scores, as tables of [leaves, weights of a leaf].
struct LeafWeights {
  Value targets;  ///< The number of targets stands for none.
  Value weights;
};

enum class Aggregate : uint8_t { kAverage, kSum, kMin, kMax };

/// Combines, for each target, the weights of the leaves that a row reaches. A target that none names scores 0.
Value score_rows(const OnnxNode& node, Trees trees, const LeafWeights& table, const Dim& target_count,
                 Aggregate aggregate) {
  Graph& graph = node.graph();
  const Value x = feature_rows(node, DType::kFloat64);
  if (trees.roots.empty()) node.fail({.cause = "there are no trees"});
  for (const int64_t feature : trees.features) require_within(node, feature, kMaxExtent, "nodes_featureids");
  const int64_t last_feature = std::ranges::max(trees.features);
  node.require(less(Dim(last_feature), x.dim(1)),
               {.cause = fmt::format("the trees test feature {}, which the input lacks", last_feature),
                .remedy = "give the input as many features as the model was trained on"});
  const Value leaves = Forest(node, std::move(trees)).find_leaves(x);
  const Value weights = gather(table.weights, 0, {leaves});
  const Values places{positions_along(graph, leaves.dim(0), 0, 3), gather(table.targets, 0, {leaves})};
  const auto onto = [&](Value start, Combiner combiner) { return scatter(start, 0, places, weights, combiner); };
  Value scores = full(graph, {DType::kFloat64, {leaves.dim(0), target_count + 1}}, 0);
  switch (aggregate) {
    case Aggregate::kAverage:
      scores = onto(scores, Combiner::kSum) / number_of(graph, leaves.dim(1), DType::kFloat64);
      break;
    case Aggregate::kSum: scores = onto(scores, Combiner::kSum); break;
    case Aggregate::kMin: scores = onto(onto(scores, Combiner::kReplace), Combiner::kMin); break;
    case Aggregate::kMax: scores = onto(onto(scores, Combiner::kReplace), Combiner::kMax); break;
  }
  return slice_axis(scores, 1, 0, target_count);
}

Trees read_trees(const OnnxNode& node, int64_t leaf_count) {
  Trees trees = read_tests(node, to_ints(node.tensor("nodes_modes")), to_doubles(node.tensor("nodes_splits")));
  const int64_t node_count = std::ssize(trees.modes);
  const auto read_places = [&](std::string_view numbers_name, std::string_view is_leaf_name) {
    Ints places = per_node(node, node.ints(numbers_name));
    const Ints is_leaf = per_node(node, node.ints(is_leaf_name));
    for (size_t i = 0; i < places.size(); ++i) {
      require_within(node, places[i], is_leaf[i] != 0 ? leaf_count : node_count, numbers_name);
      if (is_leaf[i] != 0) places[i] += node_count;
    }
    return places;
  };
  trees.if_true = read_places("nodes_truenodeids", "nodes_trueleafs");
  trees.if_false = read_places("nodes_falsenodeids", "nodes_falseleafs");
  trees.roots = node.ints("tree_roots");
  for (const int64_t root : trees.roots) require_within(node, root, node_count, "tree_roots");
  for (const int64_t mode : trees.modes) require_within(node, mode, kMember + 1, "nodes_modes");
  return trees;
}

Values import_tree_ensemble(const OnnxNode& node) {
  Graph& graph = node.graph();
  node.input_of_rank(0, 2);
  const DType dtype = float_input(node, 0).dtype();
  const int64_t target_count = node.positive_integer("n_targets");
  const Ints targets = node.ints("leaf_targetids");
  for (const int64_t target : targets) require_within(node, target, target_count, "leaf_targetids");
  const LeafWeights table{unsqueeze(int_vector(graph, targets), 1),
                          unsqueeze(real_vector(graph, DType::kFloat64, to_doubles(node.tensor("leaf_weights"))), 1)};
  const auto aggregate = numbered_choice(node, "aggregate_function", 1,
                                         {Aggregate::kAverage, Aggregate::kSum, Aggregate::kMin, Aggregate::kMax});
  const auto transform = numbered_choice(node, "post_transform", 0,
                                         {PostTransform::kNone, PostTransform::kSoftmax, PostTransform::kLogistic,
                                          PostTransform::kSoftmaxOfNonZero, PostTransform::kProbit});
  const Value scores = score_rows(node, read_trees(node, std::ssize(targets)), table, target_count, aggregate);
  return {cast(post_transform(scores, transform), dtype)};
}

/// A list that may be given as a tensor instead, to hold float64.
std::vector<double> reals_or_tensor(const OnnxNode& node, const std::string& name) {
  return node.has_attribute(name + "_as_tensor") ? to_doubles(node.tensor(name + "_as_tensor")) : node.reals(name, {});
}

/// The nodes of TreeEnsembleClassifier and TreeEnsembleRegressor. A tree's id and a node's id name each, and the leaves
/// are among them. A leaf's number is its position in the list.
class ListedNodes {
 public:
  explicit ListedNodes(const OnnxNode& node)
      : node_(node),
        tree_ids_(per_node(node, node.ints("nodes_treeids"))),
        modes_(per_node(node, node.texts("nodes_modes"))) {
    const Ints node_ids = per_node(node, node.ints("nodes_nodeids"));
    for (int64_t i = 0; i < std::ssize(node_ids); ++i) {
      if (!positions_.emplace(std::pair(tree_ids_[i], node_ids[i]), i).second) {
        node.fail({.cause = fmt::format("tree {} has two nodes numbered {}", tree_ids_[i], node_ids[i])});
      }
    }
  }

  Trees trees() const {
    Ints modes;
    // A leaf's test decides nothing, so it takes a mode that is in use anyway.
    const auto branch = std::ranges::find_if(modes_, [](const std::string& word) { return word != kLeaf; });
    const int64_t leaf_mode = branch == modes_.end() ? 0 : branch_mode(*branch);
    for (const std::string& word : modes_) modes.push_back(word == kLeaf ? leaf_mode : branch_mode(word));
    Trees trees = read_tests(node_, std::move(modes), reals_or_tensor(node_, "nodes_values"));
    trees.if_true = places("nodes_truenodeids");
    trees.if_false = places("nodes_falsenodeids");
    std::set<int64_t> seen;
    for (int64_t i = 0; i < count(); ++i) {
      if (seen.insert(tree_ids_[i]).second) trees.roots.push_back(i);
      if (modes_[i] == kLeaf) trees.features[i] = 0;  // Converters leave anything there.
    }
    return trees;
  }

  /// From the attributes whose names begin with `prefix`.
  LeafWeights leaf_weights(const std::string& prefix, int64_t target_count) const {
    const Ints tree_ids = node_.ints(prefix + "_treeids");
    const Ints node_ids = node_.ints(prefix + "_nodeids");
    const Ints targets = node_.ints(prefix + "_ids");
    const std::vector<double> weights = reals_or_tensor(node_, prefix + "_weights");
    if (tree_ids.size() != targets.size() || node_ids.size() != targets.size() || weights.size() != targets.size()) {
      node_.fail({.cause = fmt::format("the {}_* attributes differ in length", prefix)});
    }
    std::vector<std::vector<size_t>> entries(count());
    size_t width = 1;
    for (size_t i = 0; i < targets.size(); ++i) {
      require_within(node_, targets[i], target_count, prefix + "_ids");
      std::vector<size_t>& of_leaf = entries[position_of(tree_ids[i], node_ids[i])];
      of_leaf.push_back(i);
      width = std::max(width, of_leaf.size());
    }
    Ints target_table(entries.size() * width, target_count);
    std::vector<double> weight_table(target_table.size());
    for (size_t leaf = 0; leaf < entries.size(); ++leaf) {
      for (size_t i = 0; i < entries[leaf].size(); ++i) {
        target_table[leaf * width + i] = targets[entries[leaf][i]];
        weight_table[leaf * width + i] = weights[entries[leaf][i]];
      }
    }
    const Dims dims{count(), static_cast<int64_t>(width)};
    return {reshape(int_vector(node_.graph(), target_table), dims),
            reshape(real_vector(node_.graph(), DType::kFloat64, weight_table), dims)};
  }

 private:
  static constexpr std::string_view kLeaf = "LEAF";

  int64_t count() const { return std::ssize(modes_); }

  int64_t branch_mode(std::string_view word) const {
    constexpr std::array<std::string_view, kMember> kWords{"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                           "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
    const int64_t mode = std::ranges::find(kWords, word) - kWords.begin();
    if (mode == kMember) node_.fail({.cause = fmt::format("nodes_modes holds the unknown mode \"{}\"", word)});
    return mode;
  }

  int64_t position_of(int64_t tree_id, int64_t node_id) const {
    const auto found = positions_.find({tree_id, node_id});
    if (found == positions_.end()) node_.fail({.cause = fmt::format("tree {} has no node {}", tree_id, node_id)});
    return found->second;
  }

  /// A leaf leads to itself, for the trees that are nothing more.
  Ints places(std::string_view name) const {
    Ints places = per_node(node_, node_.ints(name));
    for (int64_t i = 0; i < count(); ++i) {
      const int64_t next = modes_[i] == kLeaf ? i : position_of(tree_ids_[i], places[i]);
      places[i] = modes_[next] == kLeaf ? count() + next : next;
    }
    return places;
  }

  const OnnxNode& node_;
  Ints tree_ids_;
  std::vector<std::string> modes_;
  std::map<std::pair<int64_t, int64_t>, int64_t> positions_;
};

Value score_listed_trees(const OnnxNode& node, const std::string& prefix, int64_t target_count, Aggregate aggregate) {
  const ListedNodes nodes(node);
  Trees trees = nodes.trees();
  return score_rows(node, std::move(trees), nodes.leaf_weights(prefix, target_count), target_count, aggregate);
}

Value plus_base_values(const OnnxNode& node, Value scores) {
  const std::vector<double> base = reals_or_tensor(node, "base_values");
  if (base.empty()) return scores;
  require_count(node, "base_values", base.size(), scores.dim(1).value());
  return scores + real_vector(node.graph(), scores.dtype(), base);
}

Values import_tree_ensemble_regressor(const OnnxNode& node) {
  const auto aggregate = node.choice<Aggregate>(
      "aggregate_function",
      {{"SUM", Aggregate::kSum}, {"AVERAGE", Aggregate::kAverage}, {"MIN", Aggregate::kMin}, {"MAX", Aggregate::kMax}});
  const Value scores = score_listed_trees(node, "target", node.positive_integer("n_targets"), aggregate);
  return {cast(post_transform(plus_base_values(node, scores), post_transform_of(node)), DType::kFloat32)};
}

Values import_tree_ensemble_classifier(const OnnxNode& node) {
  const Value labels = class_labels(node, "classlabels_int64s");
  const PostTransform transform = post_transform_of(node);
  const Value sums = score_listed_trees(node, "class", labels.dim(0).value(), Aggregate::kSum);
  const auto finish = [&](Value scores) { return cast(post_transform(scores, transform), DType::kFloat32); };
  const Ints classes = node.ints("class_ids");
  if (labels.dim(0) != 2 || std::set(classes.begin(), classes.end()).size() != 1) {
    const Value scores = plus_base_values(node, sums);
    return {best_labels(labels, scores), finish(scores)};
  }
  // Converters give a binary model one score. It is the second class's, even where the weights name the first.
  const std::vector<double> base = reals_or_tensor(node, "base_values");
  const bool has_negative_weights = std::ranges::min(reals_or_tensor(node, "class_weights")) < 0;
  const Value scores = both_classes(slice_axis(sums, 1, classes.front(), 1) + (base.empty() ? 0.0 : base.back()),
                                    !has_negative_weights && transform != PostTransform::kLogistic);
  return {best_labels(labels, scores), finish(classes.front() == 1 && base.empty() ? sums : scores)};
}

constexpr OnnxOperator kOperators[] = {
    {.name = "TreeEnsemble", .since = 5, .lower = import_tree_ensemble, .domain = kMlDomain},
    {.name = "TreeEnsembleClassifier", .lower = import_tree_ensemble_classifier, .domain = kMlDomain},
    {.name = "TreeEnsembleRegressor", .lower = import_tree_ensemble_regressor, .domain = kMlDomain},
};

}  // namespace

OperatorTable tree_operators() { return kOperators; }

}  // namespace camshaft
