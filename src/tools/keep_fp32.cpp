#include "tools/keep_fp32.h"

#include <camshaft/context.h>
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>

#include "base/dtypes.h"
#include "engine/planner.h"
#include "engine/ports.h"
#include "passes/queries.h"
#include "passes/value_ranges.h"
#include "tools/comparison.h"

namespace camshaft {
namespace {

constexpr double kLargestHalf = 65504;
/// Other inputs may give larger values than the samples do.
constexpr double kHeadroom = 2;
/// A tensor with nothing larger than this is all subnormal in float16.
constexpr double kSmallestNormalHalf = 0x1p-14;
/// Each trial builds and runs an engine.
constexpr int kMaxTrials = 48;

/// An ONNX node whose work the plain build rounds to half precision.
struct Layer {
  KeptNode node;
  bool rounds_result = false;
  bool rounds_operands = false;
  // The largest magnitudes that the samples give, in fp32.
  double result = 0;
  double operand = 0;
};

bool is_layer(const Node& node) {
  return computes(node.op()) && node.origin() && !node.result().is_map(ScalarFunction::kIdentity);
}

class Layers {
 public:
  explicit Layers(const Model& half_model) {
    for_each_graph(*half_model.graph, [&](const Graph& graph) {
      for (const Node* node : graph.ordered_nodes()) add(*node);
    });
  }

  void measure(const Model& wide_model, const InputSet& sample) {
    std::vector<double> magnitudes(wide_model.graph->id_limit());
    const auto observe = [&](const Node& node, std::span<const Tensor> results) {
      if (results.empty() || !is_float(results[0].dtype()) || node.op() == Op::kConstant) return;
      magnitudes[node.id()] = largest_magnitude(results[0]);
      const auto found = is_layer(node) ? positions_.find(node.origin()->name) : positions_.end();
      if (found == positions_.end()) return;
      Layer& layer = all[found->second];
      layer.result = std::max(layer.result, magnitudes[node.id()]);
      for (int i = 0; i < matrix_operand_count(node); ++i) {
        layer.operand = std::max(layer.operand, magnitudes[node.operand(i).node().id()]);
      }
    };
    interpret(*wide_model.graph, graph_arguments(wide_model, sample), {}, observe);
  }

  std::vector<Layer> all;

 private:
  void add(const Node& node) {
    if (!is_layer(node)) return;
    const bool rounds_result = is_half(node.result().dtype());
    const bool rounds_operands = matrix_operand_count(node) > 0 && is_half(node.operand(0).dtype());
    if (!rounds_result && !rounds_operands) return;
    const auto [entry, is_new] = positions_.try_emplace(node.origin()->name, all.size());
    if (is_new) all.push_back({.node = {node.origin()->name, node.origin()->op_type}});
    all[entry->second].rounds_result |= rounds_result;
    all[entry->second].rounds_operands |= rounds_operands;
  }

  std::map<std::string, size_t> positions_;
};

/// Why float16 cannot hold a value, or nothing if it can.
std::string range_fault(std::string_view what, double magnitude) {
  if (magnitude * kHeadroom > kLargestHalf) {
    return fmt::format("its {} reaches {:.3g}, {} float16's limit of 65504", what, magnitude,
                       magnitude > kLargestHalf ? "beyond" : "near");
  }
  const bool underflows = magnitude > 0 && magnitude < kSmallestNormalHalf;
  return underflows ? fmt::format("its {} stays under {:.3g}, where float16 loses digits", what, magnitude) : "";
}

/// Measures the error of engines that keep different nodes in fp32.
class Trials {
 public:
  Trials(const ModelSource& source, BuildOptions options, const RuntimeOptions& runtime,
         std::span<const InputSet> samples)
      : source_(source), options_(std::move(options)), runtime_(runtime), samples_(samples) {
    options_.effort = 0;
    options_.shapes.clear();
    runtime_.architecture.reset();  // The trials have to run, so they take the best device that is here.
    runtime_.progress = nullptr;
    runtime_.specialize_repeated_shapes = false;
    runtime_.check_overflow = false;
    progress_ = runtime.progress;
    const Model model = source.import();
    for (const InputSet& sample : samples) expected_.push_back(reference_outputs(model, sample));
  }

  int count() const { return count_; }

  /// With the layers that have a reason kept.
  double error_of(const std::vector<Layer>& layers) {
    if (progress_) progress_("measuring the error", count_, 0);
    ++count_;
    BuildOptions options = options_;
    for (const Layer& layer : layers) {
      if (!layer.node.reason.empty()) options.keep_fp32.push_back(layer.node.name);
    }
    Context context(source_.build(options, runtime_));
    double largest = 0;
    for (size_t sample = 0; sample < samples_.size(); ++sample) {
      const std::vector<IoValue> outputs = context.run(samples_[sample]);
      for (size_t i = 0; i < outputs.size(); ++i) {
        largest = std::max(largest, relative_error(outputs[i], expected_[sample][i]));
      }
    }
    return largest;
  }

 private:
  const ModelSource& source_;
  BuildOptions options_;
  RuntimeOptions runtime_;
  ProgressCallback progress_;
  std::span<const InputSet> samples_;
  std::vector<std::vector<IoValue>> expected_;
  int count_ = 0;
};

/// Keeps every layer, then gives back runs of them, the longest first, while the bound holds. Returns the error.
double keep_for_accuracy(std::vector<Layer>& layers, Trials& trials, double plain_error, double max_error) {
  std::vector<KeptNode*> open;
  for (Layer& layer : layers) {
    if (layer.node.reason.empty()) open.push_back(&layer.node);
  }
  using Run = std::span<KeptNode* const>;
  const auto keep = [&](Run run, double error) {
    const std::string what = run.size() == 1 ? "it" : fmt::format("it and the {} layers beside it", run.size() - 1);
    for (KeptNode* node : run) node->reason = fmt::format("rounding {} takes the error to {:.2g}", what, error);
  };
  keep(open, plain_error);
  double error = trials.error_of(layers);
  if (!(error <= max_error)) {
    throw Error(
        fmt::format("the error is {:.2g} even with every layer in fp32, which is above {:.2g}", error, max_error),
        "allow a larger error; `camshaft verify` shows where it arises");
  }
  for (std::deque<Run> runs{open}; !runs.empty() && trials.count() < kMaxTrials; runs.pop_front()) {
    const Run whole = runs.front();
    if (whole.size() < 2) continue;
    for (const Run half : {whole.first(whole.size() / 2), whole.subspan(whole.size() / 2)}) {
      for (KeptNode* node : half) node->reason.clear();
      if (const double tried = trials.error_of(layers); tried <= max_error) {
        error = tried;
      } else {
        keep(half, tried);
        runs.push_back(half);
      }
    }
  }
  return error;
}

Model optimized(const ModelSource& source, Precision precision, std::span<const std::string> keep_fp32) {
  Model model = source.import();
  optimize_model(model, precision, keep_fp32);
  return model;
}

}  // namespace

KeptNodes choose_kept_nodes(const ModelSource& source, BuildOptions options, const RuntimeOptions& runtime,
                            std::span<const InputSet> samples, double max_error) {
  if (options.precision != Precision::kFp16 && options.precision != Precision::kBf16) {
    throw Error("sample inputs choose what stays in fp32, but nothing else is allowed",
                "build in fp16, bf16, int8 or fp8");
  }
  if (samples.empty())
    throw Error("an error bound needs sample inputs", "give inputs like those that the engine will see");
  if (!(max_error >= 0))
    throw Error(fmt::format("the error bound is {}", max_error), "give a positive number, such as 0.01");
  if (runtime.progress) runtime.progress("measuring ranges", 0, 0);
  if (max_error == 0) max_error = default_tolerance(options.precision);
  Trials trials(source, options, runtime, samples);

  Layers layers(optimized(source, options.precision, options.keep_fp32));
  if (options.precision == Precision::kFp16) {
    // Keeping everything also widens a model that is stored in half precision.
    const Model wide_model = optimized(source, Precision::kFp32, std::vector<std::string>{"*"});
    for (const InputSet& sample : samples) layers.measure(wide_model, sample);
  }
  for (Layer& layer : layers.all) {
    if (layer.rounds_result) layer.node.reason = range_fault("result", layer.result);
    if (layer.rounds_operands && layer.node.reason.empty()) layer.node.reason = range_fault("input", layer.operand);
  }

  KeptNodes kept{.error = trials.error_of(layers.all)};
  if (!(kept.error <= max_error)) {
    kept.error = keep_for_accuracy(layers.all, trials, kept.error, max_error);
  }
  for (const Layer& layer : layers.all) {
    if (!layer.node.reason.empty()) kept.nodes.push_back(layer.node);
  }
  return kept;
}

}  // namespace camshaft
