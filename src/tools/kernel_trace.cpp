#include "tools/kernel_trace.h"

#include <algorithm>
#include <map>

#include "base/dtypes.h"
#include "engine/planned_engine.h"
#include "ir/builder.h"
#include "plan/tasks.h"
#include "reference/steered_interpreter.h"
#include "tools/comparison.h"
#include "tools/counterpart.h"

namespace camshaft {
namespace {

class Trace {
 public:
  Trace(const EngineRun& run, const Decisions& decisions)
      : decisions_(decisions), tensors_(run.read(run.stored_values())) {
    const Program& program = run.program();
    const std::vector<StepInfo> descriptions = program.steps();
    for (size_t i = 0; i < descriptions.size(); ++i) {
      const PlannedStep& step = program.plan().steps[i];
      if (step.depth == 0) steps_.emplace_back(step, report_of(descriptions[i]));
    }
    for (size_t i = 0; i < run.arguments().size(); ++i) tensors_[program.graph().parameters()[i]] = run.arguments()[i];
    for (const auto& [value, tensor] : tensors_) bind_extents(value, tensor);
  }

  std::vector<KernelCheck> check_against(const Model& model, const Tensors& arguments) {
    std::vector<KernelCheck> kernels;
    std::vector<Counterpart> counterparts;
    ValueMap<std::vector<int>> makers;
    for (const auto& [step, report] : steps_) {
      const KernelGroup& group = *step.group;
      const std::optional<double> own_error = replay(step);
      std::vector<int> sources;
      for (const Value input : group.inputs) std::ranges::copy(makers[input], std::back_inserter(sources));
      if (step.kind == StepInfo::Kind::kView) makers[group.outputs[0]] = sources;
      if (step.kind == StepInfo::Kind::kView || step.kind == StepInfo::Kind::kShape || group.outputs.empty()) continue;

      KernelCheck kernel{.operation = report.operation, .nodes = report.nodes, .own_error = own_error};
      kernel.sources = std::move(sources);
      for (const Value output : group.outputs) makers[output] = {static_cast<int>(kernels.size())};
      counterparts.emplace_back(tensors_.at(group.outputs[0]));
      kernels.push_back(std::move(kernel));
    }
    find_counterparts(model, arguments, kernels, counterparts);
    for (size_t i = 0; i < kernels.size(); ++i) {
      kernels[i].error = counterparts[i].error();
      kernels[i].non_finite = counterparts[i].excess_non_finite();
    }
    return kernels;
  }

 private:
  void bind_extents(Value value, const Tensor& tensor) {
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (value.dim(axis).is_symbol()) bindings_.bind(value.dim(axis), tensor.shape()[axis]);
    }
  }

  /// Does a step's work in the interpreter, on the inputs that it had, and returns its error.
  std::optional<double> replay(const PlannedStep& step) {
    const KernelGroup& group = *step.group;
    if (step.kind != StepInfo::Kind::kKernel && step.kind != StepInfo::Kind::kReadDim) return std::nullopt;
    ValueMap<Tensor> replayed;
    const auto tensor_of = [&](Value value) {
      if (replayed.contains(value)) return replayed.at(value);
      return value.op() == Op::kConstant ? *constant_of(value) : tensors_.at(value);
    };
    try {
      for (const Node* node : group.nodes) {
        Tensors operands;
        for (const Value operand : node->operands()) operands.push_back(tensor_of(operand));
        const Tensors results = decisions_.evaluate(*node, operands, bindings_);
        for (const Value result : node->results()) replayed[result] = results[result.index()];
      }
    } catch (const Error&) {
      return std::nullopt;  // It needs a size that only a loop or branch knows.
    }
    if (group.outputs.empty()) return std::nullopt;
    const Tensor& expected = replayed.at(group.outputs[0]);
    // The interpreter rounds after each node, so it may overflow where a fused kernel does not.
    if (count_non_finite(expected) > 0) return std::nullopt;
    const double error = relative_error(tensors_.at(group.outputs[0]), expected);
    if (group.outputs[0].op() != Op::kSort || group.outputs.size() < 2) return error;
    return std::max(error, relative_error(tensors_.at(group.outputs[1]), replayed.at(group.outputs[1])));
  }

  /// Offers each of the model's values to the kernels that do the work of its ONNX node.
  void find_counterparts(const Model& model, const Tensors& arguments, const std::vector<KernelCheck>& kernels,
                         std::vector<Counterpart>& counterparts) const {
    std::multimap<std::string, Counterpart*> by_node;
    for (size_t i = 0; i < kernels.size(); ++i) {
      for (const StepReport::OnnxNode& node : kernels[i].nodes) by_node.emplace(node.name, &counterparts[i]);
    }
    const Evaluator evaluator = std::bind_front(&Decisions::evaluate, &decisions_);
    interpret_steered(*model.graph, arguments, evaluator, [&](const Node& node, std::span<const Tensor> results) {
      if (!node.origin() || results.empty() || node.op() == Op::kConstant) return;
      const auto [first, last] = by_node.equal_range(node.origin()->name);
      for (auto entry = first; entry != last; ++entry) entry->second->consider(results[0]);
    });
  }

  const Decisions& decisions_;
  std::vector<std::pair<PlannedStep, StepReport>> steps_;
  ValueMap<Tensor> tensors_;
  Bindings bindings_;
};

/// A value that is quite unlike the model's, while all that is made from it is right, is another quantity that the
/// optimizer computes on the way.
void drop_false_counterparts(std::vector<KernelCheck>& kernels) {
  constexpr double kMuchSmaller = 30;
  constexpr double kUnlike = 0.05;
  std::vector<std::optional<double>> worst_later(kernels.size());
  for (size_t i = kernels.size(); i-- > 0;) {
    KernelCheck& kernel = kernels[i];
    if (kernel.error > kUnlike && kernel.non_finite == 0 && worst_later[i] &&
        *worst_later[i] * kMuchSmaller < kernel.error) {
      kernel.error.reset();
    }
    for (const int source : kernel.sources) {
      worst_later[source] = std::max(worst_later[source], kernel.error ? kernel.error : worst_later[i]);
    }
  }
}

}  // namespace

std::vector<KernelCheck> trace_kernels(const EngineRun& run, const Decisions& decisions, const Model& model) {
  std::vector<KernelCheck> kernels = Trace(run, decisions).check_against(model, run.arguments());
  drop_false_counterparts(kernels);
  for (KernelCheck& kernel : kernels) {
    for (const int source : kernel.sources) {
      const KernelCheck& earlier = kernels[source];
      kernel.inherited_error = std::max(kernel.inherited_error, earlier.error.value_or(earlier.inherited_error));
    }
  }
  return kernels;
}

}  // namespace camshaft
