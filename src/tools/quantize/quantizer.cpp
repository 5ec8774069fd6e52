#include "tools/quantize/quantizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "base/choice.h"
#include "base/log.h"
#include "engine/build_from_syntax.h"
#include "onnx/simplify/simplifier.h"
#include "passes/absorb_quantization.h"
#include "passes/node_patterns.h"
#include "tools/quantize/calibration_cache.h"
#include "tools/quantize/calibrator.h"
#include "tools/quantize/error_budget.h"
#include "tools/source_files.h"
#include "tools/write_file.h"

namespace camshaft {
namespace {

constexpr std::array<std::string_view, 4> kRangeMethodNames = {"best", "minmax", "percentile", "entropy"};
constexpr double kDefaultMaxError = 0.1;
/// The first opsets whose DequantizeLinear takes a scale for each channel, float8, and a scale for each block.
constexpr int kOpsetOfChannels = 13;
constexpr int kOpsetOfFloat8 = 19;
constexpr int kOpsetOfBlocks = 21;

bool has_chosen(std::span<const WeightedLayer> layers) {
  return std::ranges::any_of(layers, &WeightedLayer::is_chosen);
}

void check_request(const BuildOptions& build, const Calibration& calibration) {
  const bool calibrates = is_quantized(build.precision);
  if (calibrates == (build.weights != WeightFormat::kFloat)) {
    throw Error(calibrates ? "calibrating sets the weights' format too" : "nothing is asked to be quantized",
                "give either the precision int8 or fp8, with sample inputs, or weights of int8, int4 or fp8");
  }
  const bool has_samples = calibration.sample_count > 0 && calibration.read_sample;
  if (calibrates && !has_samples &&
      (calibration.cache.empty() || calibration.sample_count > 0 || calibration.max_error != 0)) {
    throw Error(fmt::format("{} needs sample inputs, to find the range of each activation", name_of(build.precision)),
                "give some dozens of inputs like those that the engine will see, or quantize the weights alone");
  }
  if (!calibrates && (calibration.sample_count > 0 || calibration.max_error != 0 || !calibration.cache.empty())) {
    throw Error("quantizing the weights alone takes no sample inputs, cache or error bound", "leave them out");
  }
  if (calibrates && (build.refittable || !build.overridable.empty())) {
    throw Error(
        "calibration fits the ranges to the weights, which then cannot be changed",
        "write a Q/DQ model with `camshaft quantize` or camshaft.quantize(), build that, and refit from another");
  }
  if (!(calibration.max_error >= 0)) {
    throw Error(fmt::format("the error bound is {}", calibration.max_error), "give a positive number, such as 0.05");
  }
}

/// Simplified first, so that weights are initializers and have their normalizations merged in.
ModelSyntax prepared_model(const ModelSource& source, const BuildOptions& build) {
  if (const Model imported = source.import(); !imported.deferred) require_matches(*imported.graph, build.keep_fp32);
  ModelSyntax model = source.read(Reading::kToRewrite);
  simplify_model(model, {});
  const bool has_float8 = build.precision == Precision::kFp8 || build.weights == WeightFormat::kFp8;
  raise_opset(model, build.weights == WeightFormat::kInt4 ? kOpsetOfBlocks
                     : has_float8                         ? kOpsetOfFloat8
                                                          : kOpsetOfChannels);
  return model;
}

/// The options for a prepared model, which has its outputs chosen, and may have lost some of the nodes to keep.
BuildOptions options_for(const ModelSyntax& model, BuildOptions build) {
  build.outputs.clear();
  const Model imported = import_model(model);
  std::erase_if(build.keep_fp32, [&](const std::string& pattern) {
    const NodePatterns one({&pattern, 1});
    bool matches = imported.deferred.has_value();
    for_each_graph(*imported.graph, [&](const Graph& graph) {
      matches |= std::ranges::any_of(graph.all_nodes(), [&](const Node* node) { return one.matches(*node); });
    });
    return !matches;
  });
  return build;
}

/// Ranges make no difference to which kernels are chosen, so this needs no samples.
void keep_wide_without_kernel(const ModelSyntax& model, std::vector<WeightedLayer>& layers, Precision precision,
                              const RuntimeOptions& runtime) {
  ActivationRanges ranges;
  for (const WeightedLayer& layer : layers) ranges[layer.input] = {.high = 1};
  const Engine engine =
      build_from_syntax(with_quantized_layers(model, layers, ranges, precision), {.precision = precision, .effort = 0},
                        {.device = runtime.device, .architecture = runtime.architecture});
  std::set<std::string> narrow;
  for (const StepReport& step : engine.steps()) {
    const auto does = [&](Op op) { return step.operation.find(name_of(op)) != std::string::npos; };
    if (!does(Op::kIntegerMatmul) && !does(Op::kIntegerConv) && !does(Op::kFloat8Matmul) && !does(Op::kFloat8Conv))
      continue;
    for (const StepReport::OnnxNode& node : step.nodes) narrow.insert(node.name);
  }
  for (WeightedLayer& layer : layers) {
    if (layer.is_chosen() && !narrow.contains(layer.report.name)) {
      layer.report.reason = fmt::format("there is no 8-bit kernel for it on {}", engine.device_name());
    }
  }
}

struct Quantized {
  ModelSyntax model;
  QuantizationReport report;

  Quantized(ModelSyntax quantized, std::span<const WeightedLayer> layers) : model(std::move(quantized)) {
    for (const WeightedLayer& layer : layers) report.layers.push_back(layer.report);
  }
};

Quantized with_ranges(const ModelSyntax& model, std::span<const WeightedLayer> layers, const ActivationRanges& ranges,
                      Precision precision) {
  Quantized quantized(with_quantized_layers(model, layers, ranges, precision), layers);
  quantized.report.cache = calibration_cache_of(layers, ranges);
  return quantized;
}

/// Returns the ranges of the cache that these layers read, and keeps wide the layers that it did.
ActivationRanges apply_cache(const ModelSyntax& model, std::vector<WeightedLayer>& layers,
                             const Calibration& calibration) {
  CalibrationCache cache = parse_calibration_cache(calibration.cache);
  // TensorRT's ranges are symmetric, which would waste half the levels after a ReLU.
  for (const NodeSyntax& node : model.graph.nodes) {
    if (node.op_type == "Relu" && cache.ranges.contains(node.outputs.at(0))) cache.ranges[node.outputs[0]].low = 0;
  }
  ActivationRanges ranges;
  for (WeightedLayer& layer : layers) {
    if (!layer.is_chosen()) continue;
    const auto found = cache.ranges.find(layer.input);
    if (cache.wide_layers.contains(layer.report.name)) {
      layer.report.reason = "the calibration cache keeps it in floats";
    } else if (found != cache.ranges.end()) {
      const auto factors = std::ssize(found->second.smoothing);
      if (factors != 0 && (layer.is_conv() || factors != layer.matrix.shape()[1])) {
        throw Error(fmt::format("the calibration cache is for another model: \"{}\" differs", layer.input),
                    "delete it, and calibrate again");
      }
      ranges.insert(*found);
      if (const auto shortcut = cache.ranges.find(layer.shortcut); shortcut != cache.ranges.end())
        ranges.insert(*shortcut);
    } else if (calibration.sample_count == 0) {
      layer.report.reason = fmt::format("no range is given for its input, \"{}\"", layer.input);
    }
  }
  return ranges;
}

Quantized calibrate(const ModelSyntax& model, std::vector<WeightedLayer>& layers, const Calibration& calibration,
                    Precision precision, const BuildOptions& trial_options, const RuntimeOptions& runtime) {
  const ActivationRanges given = apply_cache(model, layers, calibration);
  if (calibration.sample_count == 0 || !has_chosen(layers)) return with_ranges(model, layers, given, precision);
  Calibrator calibrator(model, calibration, trial_options, runtime);
  const std::map<std::string, ActivationStatistics> statistics = calibrator.measure(layers);

  struct Choice {
    RangeMethod method;
    ActivationRanges ranges;
    double error = 0;
  };
  std::vector<Choice> choices;
  for (const RangeMethod method : {RangeMethod::kMinMax, RangeMethod::kPercentile, RangeMethod::kEntropy}) {
    if (calibration.ranges != RangeMethod::kBest && calibration.ranges != method) continue;
    Choice& choice = choices.emplace_back(Choice{method, given});
    for (const auto& [name, each] : statistics) choice.ranges.emplace(name, each.range(method));
    choice.error = calibrator.error_of(with_quantized_layers(model, layers, choice.ranges, precision));
  }
  const Choice& best = *std::ranges::min_element(choices, {}, &Choice::error);
  const auto error_of = [&](std::span<const WeightedLayer> tried) {
    return calibrator.error_of(with_quantized_layers(model, tried, best.ranges, precision));
  };
  const double max_error = calibration.max_error > 0 ? calibration.max_error : kDefaultMaxError;
  const double error = meet_error_budget(layers, error_of, best.error, max_error);
  Quantized quantized = with_ranges(model, layers, best.ranges, precision);
  quantized.report.error = error;
  quantized.report.ranges = best.method;
  return quantized;
}

void warn_if_none_is_chosen(std::span<const WeightedLayer> layers) {
  if (has_chosen(layers)) return;
  log_message(LogLevel::kWarning,
              layers.empty() ? "nothing was quantized: the main graph has no Conv, Gemm or MatMul with float weights"
                             : fmt::format("no layer was quantized. Of \"{}\", for one: {}", layers.back().report.name,
                                           layers.back().report.reason));
}

void write_onnx(const ModelSyntax& model, const std::string& path, const std::string& data_path) {
  constexpr uint64_t kMostInlineBytes = 2'000'000'000;
  if (weight_bytes(model.graph) <= kMostInlineBytes) return write_file(path, write_model(model));
  AtomicFile data(data_path);
  AtomicFile file(path);
  file.write(write_model(model, data, std::filesystem::path(data_path).filename()));
  data.commit();
  file.commit();
}

}  // namespace

std::string_view name_of(RangeMethod method) { return kRangeMethodNames.at(static_cast<size_t>(method)); }

RangeMethod parse_range_method(std::string_view name) {
  return parse_choice<RangeMethod>(name, kRangeMethodNames, "method for ranges");
}

QuantizationReport quantize_model(const ModelSource& source, const std::string& output_path, const BuildOptions& build,
                                  const Calibration& calibration, const RuntimeOptions& runtime) {
  check_request(build, calibration);
  const std::string data_path = output_path + ".data";
  const std::vector<SourceFile> files = files_of(source);
  for (const std::string& path : {output_path, data_path}) refuse_to_replace(path, files);

  ModelSyntax model = prepared_model(source, build);
  std::vector<WeightedLayer> layers = find_layers(model, build);
  const Quantized quantized = is_quantized(build.precision)
                                  ? calibrate(model, layers, calibration, build.precision, {}, runtime)
                                  : Quantized(with_quantized_weights(model, layers, build.weights), layers);
  warn_if_none_is_chosen(layers);
  write_onnx(quantized.model, output_path, data_path);
  return quantized.report;
}

CalibratedEngine build_calibrated(const ModelSource& source, const BuildOptions& build, const Calibration& calibration,
                                  const RuntimeOptions& runtime) {
  check_request(build, calibration);
  if (!is_quantized(build.precision))
    throw Error("only int8 and fp8 are calibrated", "build the engine without samples");
  ModelSyntax model = prepared_model(source, build);
  std::vector<WeightedLayer> layers = find_layers(model, build);
  if (has_chosen(layers)) keep_wide_without_kernel(model, layers, build.precision, runtime);

  BuildOptions options = options_for(model, build);
  const BuildOptions trial_options{.precision = Precision::kFp16, .keep_fp32 = options.keep_fp32};
  const Quantized quantized = calibrate(model, layers, calibration, build.precision, trial_options, runtime);
  warn_if_none_is_chosen(layers);
  // A model that came quantized stays so.
  if (!is_quantized(*import_model(quantized.model).graph)) options.precision = Precision::kFp16;
  options.outputs = build.outputs;
  return {build_from_syntax(quantized.model, options, runtime), quantized.report};
}

QuantizationReport quantize_model(const std::string& onnx_path, const std::string& output_path,
                                  const BuildOptions& build, const Calibration& calibration,
                                  const RuntimeOptions& runtime) {
  return quantize_model({.path = onnx_path, .outputs = build.outputs}, output_path, build, calibration, runtime);
}

CalibratedEngine build_calibrated(const std::string& onnx_path, const BuildOptions& build,
                                  const Calibration& calibration, const RuntimeOptions& runtime) {
  return build_calibrated({.path = onnx_path, .outputs = build.outputs}, build, calibration, runtime);
}

}  // namespace camshaft
