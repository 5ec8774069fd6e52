// Follows an engine's error kernel by kernel, to find where it begins.
#pragma once

#include <camshaft/engine.h>

#include <optional>
#include <string>
#include <vector>

#include "tools/decisions.h"

namespace camshaft {

/// Errors are relative L2.
struct KernelCheck {
  std::string operation;
  std::vector<StepReport::OnnxNode> nodes;
  /// Against the model's value. Absent if the model has none like it, as for merged products.
  std::optional<double> error;
  /// The largest among the values that it reads.
  double inherited_error = 0;
  /// Against the interpreter, doing the same work on the same inputs. Absent for control flow and host work.
  std::optional<double> own_error;
  /// NaNs and infinities that the model's value does not have.
  int64_t non_finite = 0;
  std::vector<int> sources;  ///< The kernels whose results it reads.
};

struct Fault {
  int kernel = 0;
  /// "overflow": the first NaN or infinity. "kernel": it does not do what the engine's graph says. "graph": it does,
  /// but that is not what the model says. "rounding": no one kernel is wrong, and this one adds the most.
  std::string kind;
  std::string explanation;
};

/// Runs the engine's kernels, fusions intact, keeping every result, and compares each with `model`, which is as
/// imported. They are in the order of running, and a loop or branch counts as one.
std::vector<KernelCheck> trace_kernels(const EngineRun& run, const Decisions& decisions, const Model& model);

/// The first kernel that explains an error above `tolerance`, if any does.
std::optional<Fault> find_fault(const std::vector<KernelCheck>& kernels, double tolerance);

}  // namespace camshaft
