// A program as the executor sees it: for each graph, a list of tasks that pass values through numbered slots.
// Symbols are numbered too, so that a run at a known shape touches no Dim.
#pragma once

#include <deque>
#include <variant>
#include <vector>

#include "plan/host_stage.h"
#include "plan/kernel_group.h"
#include "plan/program.h"

namespace camshaft {

/// Holds a value from one task to another. An index into Plan::slots.
using Slot = int;
using Slots = std::vector<Slot>;
/// Indices into Plan::symbols.
using SymbolIds = std::vector<int>;

/// A symbol that takes its value from an extent of one of several tensors.
struct ExtentSymbol {
  int tensor = 0;
  int axis = 0;
  int symbol = 0;
};

/// One node that the host evaluates at every run, or whose step is a plugin's kernel, which the host launches.
struct NodeTask {
  const Node* node = nullptr;
  Slots operands;
  Slots results;
  SymbolIds defined;
  int step = 0;  ///< An index into Plan::steps.
};

/// Guards and host arithmetic that depend on symbols alone, so that their outcome is remembered.
struct ShapeTask {
  std::vector<std::variant<const Guard*, NodeTask>> items;
  SymbolIds key;  ///< What the outcome depends on.
  SymbolIds defined;
  Slots exported;  ///< The results that later tasks read.
  int cache = 0;   ///< Numbers the program's shape tasks.
};

/// Kernels and views with no host work between them.
struct Segment {
  /// The memory of one value that is not a view. That of a concat may have a writer for each part.
  struct Buffer {
    Value value;
    int block = 0;  ///< 0 for the arena, then the imports, then the lasting buffers.
  };
  /// Where a value begins. The group that reads or writes it has its spacing.
  struct Place {
    int buffer = -1;  ///< None for a constant, which the kernel holds.
    Dim offset_bytes;
  };
  struct Call {
    const KernelGroup* group = nullptr;
    int kernel = 0;  ///< An index into Plan::kernel_groups.
    int step = 0;
    std::vector<Place> inputs;
    std::vector<Place> outputs;
    std::vector<int> reads;  ///< The calls whose results it reads.
  };
  /// A value that an earlier task made.
  struct Import {
    int buffer = 0;
    Slot slot = 0;
  };
  /// A value that later tasks read.
  struct Export {
    Value value;
    Slot slot = 0;
    Place place;
    bool is_part = false;  ///< Whether its buffer may be larger.
  };
  /// A buffer that the segment fills and that outlasts it.
  struct Lasting {
    int buffer = 0;
    int output = -1;        ///< The program's output that it is, if any.
    int output_export = 0;  ///< The export that has that output's shape.
  };

  std::vector<Buffer> buffers;
  std::vector<Call> calls;
  std::vector<Import> imports;
  std::vector<Lasting> lasting;
  std::vector<Export> exports;
  SymbolIds key;
  int cache = 0;  ///< Numbers the program's segments.
};

struct GraphPlan;

/// An If or a Loop.
struct ControlTask : NodeTask {
  std::vector<GraphPlan> regions;
  std::vector<ExtentSymbol> result_symbols;
};

struct Task {
  std::variant<ShapeTask, NodeTask, Segment, ControlTask> work;
  Slots expired;  ///< Those that nothing reads afterwards.
};

struct GraphPlan {
  Slots parameters;
  std::vector<ExtentSymbol> parameter_symbols;
  std::vector<Task> tasks;
  Slots results;
  Slots expired;  ///< Those still held after the last task, to be released once the results have been taken.
};

struct SlotInfo {
  const Tensor* constant = nullptr;  ///< A constant's slot is never released.
  bool read_on_host = false;
  bool read_on_device = false;
};

struct PlannedStep {
  StepInfo::Kind kind = StepInfo::Kind::kKernel;
  int depth = 0;
  const KernelGroup* group = nullptr;
};

struct Plan {
  GraphPlan main;
  std::vector<SlotInfo> slots;
  Dims symbols;
  std::vector<PlannedStep> steps;
  int shape_task_count = 0;
  int segment_count = 0;

  std::deque<KernelGroup> groups;
  std::vector<const KernelGroup*> kernel_groups;  ///< Those that the back end compiles.
  std::vector<std::unique_ptr<Kernel>> kernels;   ///< One for each of those.
};

/// Fills in all of `plan` but its kernels. The host evaluates the `staged` nodes.
void plan_tasks(const Graph& graph, const FusionRules& rules, const NodeSet& staged, Plan& plan);

}  // namespace camshaft
