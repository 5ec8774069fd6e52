#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "tools/json_reports.h"
#include "tools/verification.h"

namespace camshaft {
namespace {

using OnnxNodes = std::vector<StepReport::OnnxNode>;

std::string describe(const OnnxNodes& nodes) {
  return join(nodes, ", ", [](const auto& node) { return fmt::format("\"{}\" ({})", node.name, node.op_type); });
}

std::string describe(std::optional<double> error) { return error ? fmt::format("{:.2e}", *error) : "-"; }

std::string kernel_table(const VerifiedRun& run) {
  std::string text = fmt::format("  {:>6} {:>9} {:>9} {:>9}  work\n", "kernel", "error", "inherited", "own");
  for (size_t i = 0; i < run.kernels.size(); ++i) {
    const KernelCheck& kernel = run.kernels[i];
    text +=
        fmt::format("  {:>6} {:>9} {:>9} {:>9}  {}: {}\n", i, describe(kernel.error), describe(kernel.inherited_error),
                    describe(kernel.own_error), kernel.operation, describe(kernel.nodes));
  }
  return text;
}

std::string describe_fault(const VerifiedRun& run) {
  if (!run.fault) {
    return "  no kernel departs from the interpreter. If expected outputs were given, it is they that differ from the "
           "model\n";
  }
  const KernelCheck& kernel = run.kernels[run.fault->kernel];
  std::string text = fmt::format("first at fault: kernel {} of {}, {}\n  nodes: {}\n  {}\n", run.fault->kernel,
                                 run.kernels.size(), kernel.operation, describe(kernel.nodes), run.fault->explanation);
  for (const int source : kernel.sources) {
    if (run.fault->kind != "graph" || run.kernels[source].error) continue;
    text += fmt::format("  it may also lie in kernel {}, whose result the model has no value for: {}\n", source,
                        describe(run.kernels[source].nodes));
  }
  return text;
}

std::string describe_run(const VerifiedRun& run, bool lists_kernels) {
  const auto describe_input = [](const auto& input) {
    return fmt::format("{}={}", input.first, join(input.second, "x"));
  };
  std::string text = fmt::format("run with {}\n", join(run.input_shapes, " ", describe_input));
  for (const VerifiedRun::Output& output : run.outputs) {
    text += fmt::format("  {:<8} {}: error {:.2e}{}\n", output.passed ? "ok" : "MISMATCH", output.name, output.error,
                        output.has_near_ties ? ", once near ties are broken as the engine broke them" : "");
  }
  if (lists_kernels) text += kernel_table(run);
  return run.passed ? text : text + describe_fault(run);
}

/// JSON has no infinity.
Json json_of(std::optional<double> error) { return error ? Json(std::isfinite(*error) ? *error : 1e308) : Json(); }

Json json_of(const VerifiedRun& run) {
  Json json{{"passed", run.passed},
            {"inputs", Json::object()},
            {"outputs", Json::array()},
            {"kernels", Json::array()},
            {"fault", nullptr}};
  for (const auto& [name, shape] : run.input_shapes) json["inputs"][name] = shape;
  for (const auto& [name, error, passed, has_near_ties] : run.outputs) {
    json["outputs"].push_back(
        {{"name", name}, {"error", json_of(error)}, {"passed", passed}, {"near_ties", has_near_ties}});
  }
  for (const KernelCheck& kernel : run.kernels) {
    json["kernels"].push_back({{"operation", kernel.operation},
                               {"nodes", json_of_nodes(kernel.nodes)},
                               {"error", json_of(kernel.error)},
                               {"inherited_error", json_of(kernel.inherited_error)},
                               {"own_error", json_of(kernel.own_error)},
                               {"non_finite", kernel.non_finite}});
  }
  if (run.fault) {
    json["fault"] = {{"kernel", run.fault->kernel}, {"kind", run.fault->kind}, {"explanation", run.fault->explanation}};
  }
  return json;
}

}  // namespace

std::string to_string(const Verification& verification) {
  std::string text;
  if (verification.uses_engines_graph) {
    text = "the build quantized the model, so the engine is compared with its own quantized graph\n";
  }
  for (const VerifiedRun& run : verification.runs) text += describe_run(run, verification.lists_kernels);
  if (const std::optional<Reduction>& reduction = verification.reduction) {
    text += fmt::format("wrote {} and {}: {}\n", verification.reduced_path, verification.reduced_inputs_path,
                        describe(reduction->nodes));
    if (reduction->ran_out_of_time) {
      text += fmt::format("  the time limit came first, so {}. --reduce-limit allows longer\n",
                          reduction->reproduces ? "a smaller model may show the mismatch too"
                                                : "these are just the nodes at fault, and were not tried");
    } else if (!reduction->reproduces) {
      text +=
          "  these are the nodes at fault, but building the model anew gives right results: the engine may be from "
          "another model or release\n";
    }
  }
  return text +
         fmt::format("{} at a tolerance of {:g}\n", verification.passed ? "passed" : "FAILED", verification.tolerance);
}

std::string to_json(const Verification& verification) {
  Json json{{"passed", verification.passed},
            {"tolerance", verification.tolerance},
            {"uses_engines_graph", verification.uses_engines_graph},
            {"runs", Json::array()},
            {"reduced", nullptr}};
  for (const VerifiedRun& run : verification.runs) json["runs"].push_back(json_of(run));
  if (verification.reduction) {
    json["reduced"] = {{"model", verification.reduced_path},
                       {"inputs", verification.reduced_inputs_path},
                       {"nodes", json_of_nodes(verification.reduction->nodes)},
                       {"reproduces", verification.reduction->reproduces},
                       {"ran_out_of_time", verification.reduction->ran_out_of_time}};
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace camshaft
