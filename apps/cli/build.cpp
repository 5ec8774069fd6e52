#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "calibration_source.h"
#include "command.h"
#include "engine/ports.h"
#include "engine_source.h"
#include "output_file.h"
#include "protected_files.h"
#include "reports.h"
#include "terminal.h"
#include "tools/keep_fp32.h"
#include "tools/quantize/quantizer.h"

namespace camshaft::cli {
namespace {

std::string engine_path_for(std::string_view model) {
  if (constexpr std::string_view kSuffix = ".onnx"; model.ends_with(kSuffix)) model.remove_suffix(kSuffix.size());
  return fmt::format("{}.engine", model);
}

class Build : public Command {
 public:
  void declare(Options& options) override {
    source_.declare(options, "An ONNX model");
    options.push_back({"-o,--output", &output_, "FILE", "The engine file. By default, MODEL.engine beside the model"});
    samples_.declare(options);
    options.push_back({"--json", &json_path_, "FILE", "Write the report as JSON too, or with -, instead"});
  }

  void run() override {
    if (output_.empty()) {
      map_file(source_.path());  // If the model's folder is missing, it is the model that the error should name.
      output_ = engine_path_for(source_.path());
    }
    protect_model(source_.path());
    samples_.protect_files();
    check_output_path(output_);
    check_json_path(json_path_);
    const Engine engine = build();
    without_interruption([&] { engine.save(output_); });
    if (!json_path_.empty()) write_json(json_path_, report_of(engine));
    if (json_path_ == kStandardOutput) return;
    ShortShapes shapes;
    print_ports(engine, shapes);
    fmt::print("{}", shapes.legend());
    if (quantization_) print_report(*quantization_);
    if (kept_) {
      for (const auto& [name, op_type, reason] : kept_->nodes)
        fmt::print("fp32    {} ({}): {}\n", name, op_type, reason);
      fmt::print("error   {:.2g} on the sample inputs\n", kept_->error);
    }
    fmt::print("wrote   {}\n", output_);
  }

 private:
  Engine build() {
    source_.load_plugins();
    const ModelSource model{.path = source_.path(), .outputs = source_.build_options().outputs};
    const Calibration samples = samples_.calibration(model);
    if (samples.sample_count == 0) return source_.build();
    if (!is_quantized(source_.build_options().precision)) {
      keep_what_samples_need(model, samples);
      return source_.build();
    }
    return source_.open(source_.path(), false, [&](const BuildOptions& options, const RuntimeOptions& runtime) {
      const CalibratedEngine calibrated = build_calibrated(model, options, samples, runtime);
      quantization_ = calibrated.report;
      return calibrated.engine;
    });
  }

  /// Has the build keep in fp32 the nodes that need it.
  void keep_what_samples_need(const ModelSource& model, const Calibration& samples) {
    const std::vector<IoSpec> specs = specs_of(model.import().inputs);
    std::vector<InputSet> sets;
    for (size_t i = 0; i < samples.sample_count; ++i) sets.push_back(in_input_order(specs, samples.read_sample(i)));
    ProgressDisplay display;
    RuntimeOptions runtime = source_.runtime_options();
    runtime.progress = [&](auto... news) { display.update(news...); };
    kept_ = choose_kept_nodes(model, source_.build_options(), runtime, sets, samples.max_error);
    for (const KeptNode& node : kept_->nodes) source_.keep_in_fp32(node.name);
    source_.skip_overflow_check();
  }

  Json report_of(const Engine& engine) const {
    Json report = json_of(engine, output_);
    if (quantization_) report.update(json_of(*quantization_));
    if (!kept_) return report;
    report["error"] = kept_->error;
    report["kept_in_fp32"] = Json::array();
    for (const auto& [name, op_type, reason] : kept_->nodes) {
      report["kept_in_fp32"].push_back({{"name", name}, {"op_type", op_type}, {"reason", reason}});
    }
    return report;
  }

  CalibrationSource samples_;
  std::optional<KeptNodes> kept_;
  std::optional<QuantizationReport> quantization_;
  std::string json_path_;
  EngineSource source_;
  std::string output_;
};

const bool kRegistered = register_command<Build>(10, "build", "Compile an ONNX model into an engine file");

}  // namespace
}  // namespace camshaft::cli
