#include "tools/reduction.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/dtypes.h"
#include "engine/ports.h"
#include "tools/comparison.h"

namespace camshaft {
namespace {

/// Each trial builds and runs an engine.
constexpr int kMaxTrials = 200;
/// An integer tensor this small is a shape or a list of axes, which is better fixed than left as an input.
constexpr int64_t kSettingElements = 8;

/// Positions among the model's nodes, which are in order.
using NodeSet = std::set<size_t>;

ValueSyntax declaration_of(const std::string& name, const Tensor& tensor) {
  ValueSyntax value{name, {.dtype = tensor.dtype(), .shape = std::vector<ExtentSyntax>()}};
  for (const int64_t extent : tensor.shape()) value.type.shape->push_back({.number = extent});
  return value;
}

class Reducer {
 public:
  Reducer(const ModelSource& source, const NamedValues& inputs, const MismatchTest& shows_mismatch)
      : model_(source.read()), nodes_(model_.graph.nodes), shows_mismatch_(shows_mismatch), links_(nodes_.size()) {
    record_values(inputs);
    std::map<std::string, size_t> makers;
    for (const auto& [name, value] : inputs) varying_.insert(name);
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const std::vector<const std::string*> used = names_used_by(nodes_[i]);
      if (std::ranges::none_of(used, [&](const std::string* name) { return varying_.contains(*name); })) continue;
      for (const std::string* name : used) {
        if (!makers.contains(*name)) continue;
        links_[i].sources.push_back(makers[*name]);
        links_[makers[*name]].users.push_back(i);
      }
      for (const std::string& name : nodes_[i].outputs) {
        if (name.empty()) continue;
        makers[name] = i;
        varying_.insert(name);
      }
      live_.insert(i);
    }
  }

  Reduction run(const std::vector<StepReport::OnnxNode>& suspects) {
    NodeSet core;
    for (const size_t i : live_) {
      const auto is_it = [&](const StepReport::OnnxNode& suspect) {
        // The nodes of a function's body are named after the call.
        return suspect.name == nodes_[i].name || suspect.name.starts_with(nodes_[i].name + "/");
      };
      if (std::ranges::any_of(suspects, is_it)) core.insert(i);
    }
    core = core.empty() ? live_ : with_nodes_between(core);
    bool ran_out_of_time = false;
    try {
      if (fails(live_)) {
        NodeSet part = core;
        for (int steps = 1; part != live_ && !fails(part); steps *= 2) part = grown(part, steps);
        shrink(part);
      }
    } catch (const OutOfTime&) {
      ran_out_of_time = true;
    }
    Reduction reduction = cut(smallest_.value_or(core), smallest_.has_value());
    reduction.ran_out_of_time = ran_out_of_time;
    return reduction;
  }

 private:
  struct Links {
    std::vector<size_t> sources;
    std::vector<size_t> users;
  };

  /// Runs the model with every tensor as an output.
  void record_values(const NamedValues& inputs) {
    ModelSyntax exposed = model_;
    exposed.graph.outputs.clear();
    for (const NodeSyntax& node : nodes_) {
      for (const std::string& name : node.outputs) {
        if (!name.empty()) exposed.graph.outputs.push_back({name});
      }
    }
    const std::string onnx = write_model(exposed);
    const Model model = import_onnx_bytes(onnx);
    const std::vector<IoValue> outputs = reference_outputs(model, in_input_order(specs_of(model.inputs), inputs));
    values_ = inputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      values_[model.outputs[i].name] = outputs[i].is_tensor() ? IoValue(copy_of(outputs[i].tensor())) : IoValue();
    }
    for (const auto& [name, tensor] : model_.graph.initializers) values_.emplace(name, tensor);
  }

  /// Adds the nodes on paths from one member to another, such as transposes that the engine does without.
  NodeSet with_nodes_between(NodeSet members) const {
    const auto has_any = [](const NodeSet& set, const std::vector<size_t>& candidates) {
      return std::ranges::any_of(candidates, [&](size_t i) { return set.contains(i); });
    };
    NodeSet later = members;
    for (size_t i = *members.begin(); i < *members.rbegin(); ++i) {
      if (has_any(later, links_[i].sources)) later.insert(i);
    }
    for (auto i = later.rbegin(); i != later.rend(); ++i) {
      if (has_any(members, links_[*i].users)) members.insert(*i);
    }
    return members;
  }

  NodeSet grown(const NodeSet& part, int steps) const {
    NodeSet larger = part;
    for (int step = 0; step < steps; ++step) {
      for (const size_t i : NodeSet(larger)) {
        larger.insert(links_[i].sources.begin(), links_[i].sources.end());
        larger.insert(links_[i].users.begin(), links_[i].users.end());
      }
    }
    return larger == part ? live_ : larger;
  }

  /// Drops runs of nodes, the longest first, and at the end single ones until none can go.
  void shrink(NodeSet part) {
    for (size_t length = part.size() / 2; length > 0 && trials_ < kMaxTrials;) {
      const std::vector<size_t> members(part.begin(), part.end());
      for (size_t first = 0; first < members.size() && trials_ < kMaxTrials; first += length) {
        NodeSet rest = part;
        for (size_t i = first; i < std::min(first + length, members.size()); ++i) rest.erase(members[i]);
        if (!rest.empty() && fails(rest)) part = std::move(rest);
      }
      if (length > 1 || part.size() == members.size()) length /= 2;
    }
  }

  bool fails(const NodeSet& part) {
    ++trials_;
    try {
      const ModelSyntax model = model_of(part);
      InputSet inputs;
      for (const ValueSyntax& input : model.graph.inputs) inputs.push_back(values_.at(input.name));
      if (!shows_mismatch_(write_model(model), inputs)) return false;
      smallest_ = part;
      return true;
    } catch (const Error&) {
      return false;  // The part cannot stand alone, as when the cut goes through a sequence.
    }
  }

  const Tensor& tensor_named(const std::string& name) const {
    const IoValue& value = values_.at(name);
    if (value.is_tensor()) return value.tensor();
    throw Error("the model cannot be cut at \"" + name + "\", which is not a tensor", "verify it without reducing");
  }

  ModelSyntax model_of(const NodeSet& part) const {
    ModelSyntax model{model_.opsets, model_.functions, {}};
    std::set<std::string> defined;
    for (const size_t i : part) {
      for (const std::string* name : names_used_by(nodes_[i])) {
        if (!defined.insert(*name).second) continue;
        const Tensor& tensor = tensor_named(*name);
        if (varying_.contains(*name) && (!is_integer(tensor.dtype()) || tensor.element_count() > kSettingElements)) {
          model.graph.inputs.push_back(declaration_of(*name, tensor));
        } else {
          model.graph.initializers.push_back({*name, tensor});
        }
      }
      model.graph.nodes.push_back(nodes_[i]);
      const bool is_last = std::ranges::none_of(links_[i].users, [&](size_t user) { return part.contains(user); });
      for (const std::string& name : nodes_[i].outputs) {
        defined.insert(name);
        const bool is_model_output = std::ranges::count(model_.graph.outputs, name, &ValueSyntax::name) > 0;
        if (!name.empty() && (is_last || is_model_output)) {
          model.graph.outputs.push_back(declaration_of(name, tensor_named(name)));
        }
      }
    }
    return model;
  }

  Reduction cut(const NodeSet& part, bool reproduces) const {
    const ModelSyntax model = model_of(part);
    Reduction reduction{.onnx = write_model(model), .reproduces = reproduces};
    for (const ValueSyntax& input : model.graph.inputs)
      reduction.inputs.push_back({input.name, tensor_named(input.name)});
    for (const NodeSyntax& node : model.graph.nodes) reduction.nodes.push_back({node.name, node.op_type});
    return reduction;
  }

  const ModelSyntax model_;
  const std::vector<NodeSyntax>& nodes_;
  const MismatchTest& shows_mismatch_;
  std::vector<Links> links_;
  NamedValues values_;
  std::set<std::string> varying_;    ///< The names of the tensors that depend on an input.
  NodeSet live_;                     ///< The nodes that make those. The results of the others become initializers.
  std::optional<NodeSet> smallest_;  ///< Of those that have shown the mismatch.
  int trials_ = 0;
};

}  // namespace

Reduction reduce_model(const ModelSource& source, const NamedValues& inputs,
                       const std::vector<StepReport::OnnxNode>& suspects, const MismatchTest& shows_mismatch) {
  return Reducer(source, inputs, shows_mismatch).run(suspects);
}

}  // namespace camshaft
