// Checks an engine against the model that it was built from.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/kernel_trace.h"
#include "tools/reduction.h"

namespace camshaft {

struct VerifyOptions {
  NamedValues inputs;             ///< Those that it lacks are made up.
  std::vector<ShapeHint> shapes;  ///< One run for each. By default, a few if sizes vary.
  NamedValues expected;           ///< Outputs to compare with, in place of the interpreter's.
  double tolerance = 0;           ///< On each output's relative L2 error. 0 chooses by the engine's precision.
  bool traces_always = false;     ///< Whether to check each kernel even if the outputs are right.
  /// If not empty, a mismatch is reduced to a small model at this path, with its inputs beside it.
  std::string reduced_path;
  double reduce_limit_seconds = 120;  ///< After this, the smallest model so far is written.
  RuntimeOptions runtime;             ///< For the engines that reducing builds.
};

struct VerifiedRun {
  struct Output {
    std::string name;
    double error = 0;
    bool passed = false;
    /// Whether it is right only once near ties are broken as the engine broke them. The error is the one after that.
    bool has_near_ties = false;
  };
  bool passed = true;
  std::vector<std::pair<std::string, Shape>> input_shapes;
  std::vector<Output> outputs;
  std::vector<KernelCheck> kernels;
  std::optional<Fault> fault;
};

struct Verification {
  bool passed = true;
  double tolerance = 0;
  bool lists_kernels = false;
  /// Whether the build quantized the model, so that the interpreter ran the graph that the engine holds instead.
  bool uses_engines_graph = false;
  std::vector<VerifiedRun> runs;  ///< They stop at the first mismatch.
  std::optional<Reduction> reduction;
  std::string reduced_path;
  std::string reduced_inputs_path;
};

/// Where the inputs of a reduced model go.
std::string reduced_inputs_path(const std::string& reduced_path);

Verification verify_engine(const Engine& engine, const ModelSource& source, const VerifyOptions& options);

/// The report for people.
std::string to_string(const Verification& verification);
std::string to_json(const Verification& verification);

}  // namespace camshaft
