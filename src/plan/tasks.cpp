#include "plan/tasks.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "calls/custom_operators.h"
#include "ir/verify.h"
#include "plan/join_in_place.h"
#include "plan/segment.h"

namespace camshaft {
namespace {

template <class T>
using DimMap = std::unordered_map<Dim, T, DimHash>;

void sort_and_deduplicate(std::vector<int>& numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

/// What the planners of all of a program's graphs share.
struct ProgramScope {
  const FusionRules& rules;
  const NodeSet& staged;
  Plan& plan;
  DimMap<int> symbol_ids;
  std::unordered_set<Dim, DimHash> bound;  ///< At the point being planned.

  bool runs_apart(const Node& node) const { return is_beyond_back_ends(node) || staged.contains(&node); }

  int id_of(const Dim& symbol) {
    const auto [entry, is_new] = symbol_ids.try_emplace(symbol, static_cast<int>(plan.symbols.size()));
    if (is_new) plan.symbols.push_back(symbol);
    return entry->second;
  }

  void append_ids(std::span<const Dim> symbols, SymbolIds& ids) {
    for (const Dim& symbol : symbols) ids.push_back(id_of(symbol));
  }
};

class GraphPlanner {
 public:
  GraphPlanner(const Graph& graph, ProgramScope& scope, int depth)
      : graph_(graph), scope_(scope), plan_(scope.plan), depth_(depth) {}

  GraphPlan run() && {
    const auto [rounds, crossing] = always_fails(graph_) ? Rounds() : group_into_rounds();
    for (const Value parameter : graph_.parameters()) result_.parameters.push_back(slot_of(parameter));
    result_.parameter_symbols = bind_extents(graph_.parameters(), [](const Dim&) { return true; });
    start_guards();
    for (const Round& round : rounds) {
      for (const KernelGroup* group : round.apart) add_apart(*group);
      if (!round.on_device.empty())
        add_segment(join_in_place(round.on_device, crossing, scope_.rules, plan_.groups), crossing);
    }
    for (const Value value : graph_.results()) result_.results.push_back(read(value, kAfterAllTasks));
    finish_shape_tasks();
    schedule_releases();
    for (const Dim& symbol : bound_here_) scope_.bound.erase(symbol);
    return std::move(result_);
  }

 private:
  static constexpr int kAfterAllTasks = -1;

  Rounds group_into_rounds() {
    const auto runs_apart = [&](const Node& node) { return scope_.runs_apart(node); };
    Groups groups;
    for (KernelGroup& group : group_kernels(graph_, scope_.rules, runs_apart)) {
      groups.push_back(&plan_.groups.emplace_back(std::move(group)));
    }
    return split_into_rounds(groups, graph_.results(), runs_apart);
  }

  // Slots.

  int current_task() const { return static_cast<int>(result_.tasks.size()) - 1; }

  Slot slot_of(Value value) {
    const auto [entry, is_new] = slots_.try_emplace(value, static_cast<Slot>(plan_.slots.size()));
    if (!is_new) return entry->second;
    const bool is_constant = value.op() == Op::kConstant;
    plan_.slots.push_back({.constant = is_constant ? &value.node().attributes().tensor("value") : nullptr});
    if (!is_constant) {
      owned_slots_.push_back(entry->second);
      last_reader_[entry->second] = current_task();
    }
    return entry->second;
  }

  Slot read(Value value, int task) {
    const Slot slot = slot_of(value);
    last_reader_[slot] = task;
    return slot;
  }

  void schedule_releases() {
    for (const Slot slot : owned_slots_) {
      const int task = last_reader_[slot];
      (task == kAfterAllTasks ? result_.expired : result_.tasks[task].expired).push_back(slot);
    }
  }

  // Symbols and guards.

  /// Binds the unbound symbols that `accepts` and that are whole extents of `values`.
  template <class Predicate>
  std::vector<ExtentSymbol> bind_extents(const Values& values, Predicate accepts) {
    std::vector<ExtentSymbol> symbols;
    for (int tensor = 0; tensor < std::ssize(values); ++tensor) {
      for (int axis = 0; axis < values[tensor].rank(); ++axis) {
        const Dim& dim = values[tensor].dim(axis);
        if (dim.is_symbol() && accepts(dim) && mark_bound(dim)) symbols.push_back({tensor, axis, scope_.id_of(dim)});
      }
    }
    return symbols;
  }

  bool mark_bound(const Dim& symbol) {
    const bool is_new = scope_.bound.insert(symbol).second;
    if (is_new) bound_here_.push_back(symbol);
    return is_new;
  }

  void start_guards() {
    const std::vector<Guard>& guards = graph_.guards();
    unbound_in_guard_.resize(guards.size());
    for (int guard = 0; guard < std::ssize(guards); ++guard) {
      Dims symbols;
      collect_symbols(guards[guard].condition, symbols);
      for (const Dim& symbol : symbols) {
        if (scope_.bound.contains(symbol)) continue;
        guards_awaiting_[symbol].push_back(guard);
        ++unbound_in_guard_[guard];
      }
      if (unbound_in_guard_[guard] == 0) add_guard(guards[guard]);
    }
  }

  void add_guards_completed_by(const Node& node) {
    std::vector<int> ready;
    for (const Dim& symbol : node.defined_symbols()) {
      mark_bound(symbol);
      for (const int guard : std::exchange(guards_awaiting_[symbol], {})) {
        if (--unbound_in_guard_[guard] == 0) ready.push_back(guard);
      }
    }
    std::ranges::sort(ready);
    for (const int guard : ready) add_guard(graph_.guards()[guard]);
  }

  void add_guard(const Guard& guard) {
    ShapeTask& task = open_shape_task();
    Dims symbols;
    collect_symbols(guard.condition, symbols);
    scope_.append_ids(symbols, task.key);
    task.items.emplace_back(&guard);
  }

  // Tasks.

  template <class Work>
  Work& add_task() {
    return result_.tasks.emplace_back().work.template emplace<Work>();
  }

  int add_step(StepInfo::Kind kind, const KernelGroup& group) {
    plan_.steps.push_back({kind, depth_, &group});
    return static_cast<int>(plan_.steps.size()) - 1;
  }

  void add_apart(const KernelGroup& group) {
    const Node& node = *group.anchor;
    const bool reads_dim = node.op() == Op::kReadDim;
    const bool is_staged = scope_.staged.contains(&node);
    const auto is_fixed_by_symbols = [&](Value x) { return x.op() == Op::kConstant || shape_task_of_.contains(x); };
    if (!node.regions().empty()) {
      add_control(group);
    } else if ((reads_dim || is_staged) && std::ranges::all_of(node.operands(), is_fixed_by_symbols)) {
      add_to_shape_task(group);
    } else if (has_device_kernel(node)) {
      describe_node(group, StepInfo::Kind::kKernel, add_task<NodeTask>());
    } else {
      using enum StepInfo::Kind;
      describe_node(group, reads_dim ? kReadDim : is_staged ? kShape : kHost, add_task<NodeTask>());
    }
    add_guards_completed_by(node);
  }

  void describe_node(const KernelGroup& group, StepInfo::Kind kind, NodeTask& task) {
    const Node& node = *group.anchor;
    task.node = &node;
    task.step = add_step(kind, group);
    for (const Value operand : node.operands()) {
      task.operands.push_back(read(operand, current_task()));
      SlotInfo& slot = plan_.slots[task.operands.back()];
      if (node.regions().empty()) (kind == StepInfo::Kind::kKernel ? slot.read_on_device : slot.read_on_host) = true;
    }
    for (const Value value : node.results()) task.results.push_back(slot_of(value));
    scope_.append_ids(node.defined_symbols(), task.defined);
  }

  ShapeTask& open_shape_task() {
    if (result_.tasks.empty() || !std::holds_alternative<ShapeTask>(result_.tasks.back().work)) {
      add_task<ShapeTask>().cache = plan_.shape_task_count++;
    }
    return std::get<ShapeTask>(result_.tasks.back().work);
  }

  void add_to_shape_task(const KernelGroup& group) {
    const Node& node = *group.anchor;
    ShapeTask& task = open_shape_task();
    NodeTask item;
    describe_node(group, StepInfo::Kind::kShape, item);
    scope_.append_ids(symbols_used_by(node), task.key);
    for (const Value operand : node.operands()) {
      const auto source = shape_task_of_.find(operand);
      if (source == shape_task_of_.end() || source->second == current_task()) continue;
      SymbolIds& inherited = std::get<ShapeTask>(result_.tasks[source->second].work).key;
      sort_and_deduplicate(inherited);
      task.key.insert(task.key.end(), inherited.begin(), inherited.end());
    }
    for (const Value value : node.results()) shape_task_of_[value] = current_task();
    task.defined.insert(task.defined.end(), item.defined.begin(), item.defined.end());
    task.items.emplace_back(std::move(item));
  }

  void finish_shape_tasks() {
    for (const auto& [value, task] : shape_task_of_) {
      const Slot slot = slot_of(value);
      if (last_reader_[slot] != task) std::get<ShapeTask>(result_.tasks[task].work).exported.push_back(slot);
    }
    for (Task& any_task : result_.tasks) {
      auto* task = std::get_if<ShapeTask>(&any_task.work);
      if (task == nullptr) continue;
      sort_and_deduplicate(task->key);
      sort_and_deduplicate(task->defined);
      std::erase_if(task->key, [&](int symbol) { return std::ranges::binary_search(task->defined, symbol); });
    }
  }

  void add_control(const KernelGroup& group) {
    const Node& node = *group.anchor;
    auto& task = add_task<ControlTask>();
    describe_node(group, StepInfo::Kind::kControl, task);
    const size_t first_passed = node.op() == Op::kLoop ? 2 : 1;
    for (size_t operand = 0; operand < first_passed; ++operand) plan_.slots[task.operands[operand]].read_on_host = true;
    for (const auto& region : node.regions()) {
      const GraphPlan& planned = task.regions.emplace_back(GraphPlanner(*region, scope_, depth_ + 1).run());
      for (size_t operand = first_passed; operand < task.operands.size(); ++operand) {
        const SlotInfo inner = plan_.slots[planned.parameters[operand - 1]];
        plan_.slots[task.operands[operand]].read_on_host |= inner.read_on_host;
        plan_.slots[task.operands[operand]].read_on_device |= inner.read_on_device;
      }
    }
    task.result_symbols = bind_extents(node.results(), [&](const Dim& dim) { return graph_.definer_of(dim) == &node; });
  }

  void add_segment(const Groups& groups, const ValueSet& crossing) {
    auto& segment = add_task<Segment>();
    // Only the outermost graph's results have final buffers to be written to.
    segment = lay_out_segment(groups, crossing, depth_ == 0 ? graph_.results() : Values());
    segment.cache = plan_.segment_count++;
    auto call = segment.calls.begin();
    for (const KernelGroup* group : groups) {
      scope_.append_ids(symbols_of(*group), segment.key);
      const int step = add_step(group->view_offset ? StepInfo::Kind::kView : StepInfo::Kind::kKernel, *group);
      if (group->view_offset) continue;
      call->step = step;
      call->kernel = static_cast<int>(plan_.kernel_groups.size());
      plan_.kernel_groups.push_back(group);
      ++call;
    }
    sort_and_deduplicate(segment.key);
    for (Segment::Import& imported : segment.imports) {
      imported.slot = read(segment.buffers[imported.buffer].value, current_task());
      plan_.slots[imported.slot].read_on_device = true;
    }
    for (Segment::Export& exported : segment.exports) exported.slot = slot_of(exported.value);
  }

  const Graph& graph_;
  ProgramScope& scope_;
  Plan& plan_;
  int depth_;
  GraphPlan result_;

  ValueMap<Slot> slots_;
  Slots owned_slots_;
  std::unordered_map<Slot, int> last_reader_;
  ValueMap<int> shape_task_of_;
  Dims bound_here_;
  std::vector<int> unbound_in_guard_;
  DimMap<std::vector<int>> guards_awaiting_;
};

}  // namespace

void plan_tasks(const Graph& graph, const FusionRules& rules, const NodeSet& staged, Plan& plan) {
  ProgramScope scope{.rules = rules, .staged = staged, .plan = plan, .symbol_ids = {}, .bound = {}};
  plan.main = GraphPlanner(graph, scope, 0).run();
}

}  // namespace camshaft
