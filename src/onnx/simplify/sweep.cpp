#include "onnx/simplify/sweep.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "base/hash.h"
#include "ir/builder.h"
#include "onnx/simplify/fuse.h"
#include "onnx/simplify/shortcuts.h"

namespace camshaft {
namespace {

bool is_random(const NodeSyntax& node) {
  const std::string& op = node.op_type;
  return op.starts_with("Random") || op == "Bernoulli" || op == "Multinomial" ||
         (op == "Dropout" && node.inputs.size() > 2);
}

/// Runtimes find their integer kernels by these nodes, each beside its own consumer.
bool marks_quantization(const NodeSyntax& node) {
  return node.op_type == "QuantizeLinear" || node.op_type == "DequantizeLinear";
}

uint64_t hash_of(const Tensor& tensor) {
  constexpr size_t kSampleBytes = 4096;
  return tensor.dtype() == DType::kString ? 0 : hash_bytes(tensor.data(), std::min(tensor.size_bytes(), kSampleBytes));
}

uint64_t hash_of(const NodeSyntax& node) {
  uint64_t hash = std::hash<std::string>()(node.op_type);
  for (const std::string& name : node.inputs) hash = hash_combine(hash, std::hash<std::string>()(name));
  return hash;
}

bool same_attribute(const AttributeSyntax& a, const AttributeSyntax& b) {
  const auto same_value = [&]<class T>(const T& value) {
    const T* other = std::get_if<T>(&b.value);
    if constexpr (std::is_same_v<T, Tensor>) {
      return other != nullptr && identical(value, *other);
    } else if constexpr (std::equality_comparable<T>) {
      return other != nullptr && value == *other;
    } else {
      return false;
    }
  };
  return a.name == b.name && std::visit(same_value, a.value);
}

bool does_the_work_of(const NodeSyntax& earlier, const NodeSyntax& node) {
  const auto both_wanted = [](const std::string& a, const std::string& b) { return a.empty() == b.empty(); };
  return earlier.op_type == node.op_type && earlier.inputs == node.inputs &&
         std::ranges::equal(earlier.outputs, node.outputs, both_wanted) &&
         std::ranges::is_permutation(earlier.attributes, node.attributes, same_attribute);
}

/// The number that leaves the other operand as it is.
std::optional<double> neutral_operand(const std::string& op_type, int position) {
  if (op_type == "Mul" || op_type == "And" || ((op_type == "Div" || op_type == "Pow") && position == 1)) return 1;
  if (op_type == "Add" || op_type == "Or" || (op_type == "Sub" && position == 1)) return 0;
  return std::nullopt;
}

class Sweep {
 public:
  Sweep(GraphSyntax& graph, Facts& facts, Editor& editor) : graph_(graph), facts_(facts), editor_(editor) {
    for (const ValueSyntax& input : graph.inputs) inputs_.insert(input.name);
    for (const ValueSyntax& output : graph.outputs) outputs_.insert(output.name);
  }

  void run() {
    for (const NamedTensor& initializer : std::exchange(graph_.initializers, {})) {
      const auto& [name, tensor] = initializer;
      if (!inputs_.contains(name) && !outputs_.contains(name)) {
        define_constant(name, tensor);
        continue;
      }
      graph_.initializers.push_back(initializer);
      if (!inputs_.contains(name)) facts_.learn_constant(name, tensor);
    }
    for (const std::string& name : inputs_) remember_value(name);
    for (NodeSyntax& node : std::exchange(graph_.nodes, {})) pending_.push_back(std::move(node));
    while (!pending_.empty()) {
      NodeSyntax node = std::move(pending_.front());
      pending_.pop_front();
      rename_uses(node, aliases_);
      if (const std::optional<std::string> reason = try_remove(node)) {
        editor_.note_removed(node, *reason);
      } else {
        keep(std::move(node));
      }
    }
    restore_outputs();
  }

 private:
  bool is_pure(const NodeSyntax& node) const {
    return editor_.is_standard(node) && !is_random(node) && !has_subgraphs(node);
  }

  std::optional<std::string> try_remove(const NodeSyntax& node) {
    const SimplifyOptions& options = editor_.options();
    if (options.rewrite && try_inline_branch(node))
      return "its condition is constant, so the branch stands in its place";
    if (options.rewrite && try_reuse_node(node)) return "an earlier node does the same";
    facts_.learn(node);
    if (node.op_type == "Constant" && try_fold(node)) return "it is now an initializer";
    if (options.fold_constants && try_fold(node)) return "its result is constant";
    if (options.rewrite && try_reuse_values(node)) return "its result equals an earlier value";
    return std::nullopt;
  }

  void keep(NodeSyntax node) {
    edit_subgraphs(node, [&](GraphSyntax& subgraph) {
      Facts inner(facts_, subgraph);
      sweep_graph(subgraph, inner, editor_);
    });
    if (editor_.options().rewrite && is_pure(node) && node.outputs.size() == 1 && facts_.value_of(node.outputs[0])) {
      const NodeSyntax before{.name = node.name, .op_type = node.op_type};
      if (const std::optional<std::string> reason = shortcuts_.shorten(node)) editor_.note_rewritten(before, *reason);
      shortcuts_.remember(node);
    }
    for (const std::string& name : node.outputs) remember_value(name);
    graph_.nodes.push_back(std::move(node));
  }

  /// The name of an initializer that holds `tensor`: `name`, unless there is one already.
  std::string add_constant(const std::string& name, const Tensor& tensor) {
    const auto [first, last] = constants_.equal_range(hash_of(tensor));
    const auto same =
        std::find_if(first, last, [&](const auto& entry) { return identical(entry.second.tensor, tensor); });
    if (same != last) return same->second.name;
    // An output is given by a node, as some runtimes require.
    const NamedTensor added{name.empty() || outputs_.contains(name) ? editor_.fresh_name("constant") : name, tensor};
    constants_.emplace(hash_of(tensor), added);
    graph_.initializers.push_back(added);
    facts_.learn_constant(added.name, tensor);
    return added.name;
  }

  void define_constant(const std::string& name, const Tensor& tensor) {
    if (std::string holder = add_constant(name, tensor); holder != name) aliases_[name] = std::move(holder);
  }

  bool try_inline_branch(const NodeSyntax& node) {
    const Tensor* condition = editor_.is_standard(node) && node.op_type == "If" && !node.inputs.empty()
                                  ? facts_.initializer(node.inputs[0])
                                  : nullptr;
    if (condition == nullptr || condition->dtype() != DType::kBool || condition->element_count() != 1) return false;
    const auto* taken = find_attribute<SubgraphRef>(node, to_ints(*condition)[0] != 0 ? "then_branch" : "else_branch");
    if (taken == nullptr || (*taken)->outputs.size() != node.outputs.size()) return false;

    // A branch's own names may be in use elsewhere.
    GraphSyntax branch = **taken;
    Renames renames;
    for (const auto& [name, tensor] : branch.initializers)
      define_constant(renames[name] = editor_.fresh_name(name), tensor);
    for (NodeSyntax& inner : branch.nodes) {
      rename_uses(inner, renames);
      inner.name = editor_.fresh_name(inner.name);
      for (std::string& name : inner.outputs) {
        if (!name.empty()) name = renames[name] = editor_.fresh_name(name);
      }
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      branch.nodes.push_back(identity(branch.outputs[i].name, node.outputs[i]));
      rename_uses(branch.nodes.back(), renames);
    }
    pending_.insert(pending_.begin(), branch.nodes.begin(), branch.nodes.end());
    return true;
  }

  NodeSyntax identity(const std::string& from, const std::string& to) {
    return {.name = editor_.fresh_name("Identity"), .op_type = "Identity", .inputs = {from}, .outputs = {to}};
  }

  /// A node that stays is recorded as it was read, since later ones are compared before they are shortened.
  bool try_reuse_node(const NodeSyntax& node) {
    if (!is_pure(node) || node.inputs.empty() || marks_quantization(node)) return false;
    const auto [first, last] = seen_nodes_.equal_range(hash_of(node));
    const auto same =
        std::find_if(first, last, [&](const auto& entry) { return does_the_work_of(entry.second, node); });
    if (same == last) {
      seen_nodes_.emplace(hash_of(node), node);
      return false;
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty()) aliases_[node.outputs[i]] = resolved(same->second.outputs[i]);
    }
    return true;
  }

  std::string resolved(const std::string& name) const {
    const auto alias = aliases_.find(name);
    return alias == aliases_.end() ? name : alias->second;
  }

  bool try_fold(const NodeSyntax& node) {
    if (!is_pure(node) || marks_quantization(node)) return false;
    bool reads_constants = true;
    int64_t read_bytes = 0;
    for (const std::string* name : names_used_by(node)) {
      const Tensor* tensor = facts_.initializer(*name);
      reads_constants = reads_constants && tensor != nullptr;
      read_bytes += tensor != nullptr ? static_cast<int64_t>(tensor->size_bytes()) : 0;
    }
    std::vector<NamedTensor> results;
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      const Value value = facts_.value_of(name);
      // Other constants come from shapes alone, and are small.
      if (!value || (!reads_constants && (constant_of(value) == nullptr || !is_small(value.type())))) return false;
      const int64_t most_bytes =
          node.op_type == "Constant" ? Interval::kHighest : std::max(read_bytes, editor_.options().max_folded_bytes);
      if (!provably_le(value.element_count(), most_bytes / static_cast<int64_t>(size_of(value.dtype())))) return false;
      const std::optional<Tensor> tensor = facts_.try_constant(value);
      if (!tensor) return false;
      results.push_back({name, *tensor});
    }
    for (const auto& [name, tensor] : results) define_constant(name, tensor);
    return true;
  }

  /// Values of known contents are alike if their contents and types are.
  static uint64_t hash_of_contents(const Dims& contents) {
    uint64_t hash = 0;
    for (const Dim& dim : contents) hash = hash_combine(hash, dim.hash());
    return hash;
  }

  void remember_value(const std::string& name) {
    const Value value = facts_.value_of(name);
    if (!value) return;
    names_.try_emplace(value, name);
    if (const std::optional<Dims> contents = known_contents(value))
      by_contents_.emplace(hash_of_contents(*contents), value);
  }

  std::optional<std::string> earlier_name(Value value) const {
    if (const auto same = names_.find(value); same != names_.end()) return same->second;
    const std::optional<Dims> contents = known_contents(value);
    if (!contents) return std::nullopt;
    const auto [first, last] = by_contents_.equal_range(hash_of_contents(*contents));
    for (auto entry = first; entry != last; ++entry) {
      if (entry->second.type() == value.type() && known_contents(entry->second) == contents)
        return names_.at(entry->second);
    }
    return std::nullopt;
  }

  /// The input that a node passes on untouched, if there is one.
  std::optional<std::string> untouched_input(const NodeSyntax& node) {
    if (node.op_type == "Identity" && node.inputs.size() == 1) return node.inputs[0];
    const Value result = facts_.value_of(node.outputs[0]);
    for (int position = 0; result && node.inputs.size() == 2 && position < 2; ++position) {
      const std::optional<double> neutral = neutral_operand(node.op_type, position);
      const Value operand = facts_.value_of(node.inputs[position]);
      const Value other = facts_.value_of(node.inputs[1 - position]);
      if (neutral && operand && other && uniform_value(operand) == neutral && other.type() == result.type())
        return node.inputs[1 - position];
    }
    return std::nullopt;
  }

  bool try_reuse_values(const NodeSyntax& node) {
    if (!editor_.is_standard(node) || marks_quantization(node) || node.outputs.empty()) return false;
    Renames found;
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      std::optional<std::string> same = node.outputs.size() == 1 ? untouched_input(node) : std::nullopt;
      if (const Value value = facts_.value_of(name); value && !same) same = earlier_name(value);
      if (!same) return false;
      found[name] = *same;
    }
    // Between an input and an output, the least that can stand is an Identity.
    if (node.op_type == "Identity" && outputs_.contains(node.outputs[0]) && !can_take_output_name(node.inputs[0]))
      return false;
    aliases_.merge(found);
    return true;
  }

  bool can_take_output_name(const std::string& name) const {
    return !inputs_.contains(name) && !outputs_.contains(name) && facts_.initializer(name) == nullptr &&
           std::ranges::count(graph_.captures, name) == 0;
  }

  /// Gives the outputs their names back: to the node that computes each, or else to an Identity.
  void restore_outputs() {
    Renames renames;
    for (const ValueSyntax& output : graph_.outputs) {
      const auto alias = aliases_.extract(output.name);
      if (alias.empty() ||
          (can_take_output_name(alias.mapped()) && renames.try_emplace(alias.mapped(), output.name).second))
        continue;
      graph_.nodes.push_back(identity(alias.mapped(), output.name));
    }
    for (NodeSyntax& node : graph_.nodes) {
      rename_uses(node, renames);
      for (std::string& name : node.outputs) {
        if (const auto renamed = renames.find(name); renamed != renames.end()) name = renamed->second;
      }
    }
  }

  GraphSyntax& graph_;
  Facts& facts_;
  Editor& editor_;
  Shortcuts shortcuts_{facts_, [this](const Tensor& tensor) { return add_constant("", tensor); }};
  std::unordered_set<std::string> inputs_;
  std::unordered_set<std::string> outputs_;
  std::deque<NodeSyntax> pending_;
  Renames aliases_;  ///< From the outputs of removed nodes to the names that hold their values.
  std::unordered_multimap<uint64_t, NamedTensor> constants_;
  std::unordered_multimap<uint64_t, NodeSyntax> seen_nodes_;
  ValueMap<std::string> names_;
  std::unordered_multimap<uint64_t, Value> by_contents_;
};

}  // namespace

void sweep_graph(GraphSyntax& graph, Facts& facts, Editor& editor) {
  editor.remove_unused(graph);
  Sweep(graph, facts, editor).run();
  editor.remove_unused(graph);
  if (!editor.options().fuse) return;
  fuse_into_weights(graph, facts, editor);
  editor.remove_unused(graph);
}

}  // namespace camshaft
