#include "plan/program.h"

#include "base/check.h"
#include "calls/custom_operators.h"
#include "ir/builder.h"
#include "ir/clone.h"
#include "plan/step_report.h"
#include "plan/tasks.h"

namespace camshaft {

std::string_view name_of(StepInfo::Kind kind) {
  switch (kind) {
    case StepInfo::Kind::kKernel: return "kernel";
    case StepInfo::Kind::kView: return "view";
    case StepInfo::Kind::kShape: return "shape";
    case StepInfo::Kind::kHost: return "host";
    case StepInfo::Kind::kControl: return "control";
    case StepInfo::Kind::kReadDim: return "read_dim";
  }
  fail_internal("every kind of step has a name");
}

Program::Program(const Graph& graph, std::shared_ptr<Backend> backend, const PlanOptions& options)
    : backend_(std::move(backend)), graph_(clone_graph(graph)), options_(options), plan_(std::make_unique<Plan>()) {
  require_custom_operators(*graph_, backend_->device());
  backend_->lower(*graph_, options_);
  // Grouping counts uses, so dead nodes would hold back fusion.
  for_each_graph(*graph_, [](Graph& each) { each.remove_dead_nodes(); });
  plan_tasks(*graph_, backend_->fusion_rules(options_), stage_host_arithmetic(*graph_), *plan_);
  plan_->kernels = backend_->compile(plan_->kernel_groups, options_);
  check(plan_->kernels.size() == plan_->kernel_groups.size(), "the back end gives one kernel for each group");
  options_.progress = nullptr;
}

Program::~Program() = default;

std::vector<StepInfo> Program::steps() const {
  std::unordered_map<const KernelGroup*, std::string> tactics;
  for (size_t i = 0; i < plan_->kernels.size(); ++i)
    tactics[plan_->kernel_groups[i]] = plan_->kernels[i]->likeliest_tactic();
  std::vector<StepInfo> steps = describe_steps(*plan_, std::vector<bool>(plan_->steps.size(), true));
  for (size_t i = 0; i < steps.size(); ++i) steps[i].tactic = tactics[plan_->steps[i].group];
  return steps;
}

size_t Program::weight_bytes() const {
  if (const std::optional<size_t> counted = backend_->weight_bytes()) return *counted;
  std::unordered_set<const void*> seen;
  size_t bytes = 0;
  for (const KernelGroup* group : plan_->kernel_groups) {
    for (const Value input : group->inputs) {
      const Tensor* constant = constant_of(input);
      if (constant != nullptr && seen.insert(constant->data()).second) bytes += constant->size_bytes();
    }
  }
  return bytes;
}

bool Program::reads_on_host(int input) const { return plan_->slots[plan_->main.parameters.at(input)].read_on_host; }

}  // namespace camshaft
