#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "calibration_source.h"
#include "command.h"
#include "engine_source.h"
#include "output_file.h"
#include "protected_files.h"
#include "terminal.h"
#include "tools/quantize/quantizer.h"

namespace camshaft::cli {
namespace {

class Quantize : public Command {
 public:
  void declare(Options& options) override {
    source_.declare(options, "The model to quantize");
    std::erase_if(options, [](const Option& option) {
      return option.names == "--no-overflow-check" || option.names == "--shape" || option.names == "--effort" ||
             option.names == "--tuning-limit" || option.names == "--refittable" || option.names == "--overridable";
    });
    options.push_back({"output", &output_, "OUT.onnx", "Where to write the result"});
    samples_.declare(options);
    options.push_back({"--json", &json_path_, "FILE", "Write the report as JSON too, or with -, instead"});
  }

  void run() override {
    protect_model(source_.path());
    samples_.protect_files();
    check_output_path(output_);
    reserve_output(output_ + ".data");
    check_json_path(json_path_);
    BuildOptions build = source_.build_options();
    if (!source_.names_precision() && build.weights == WeightFormat::kFloat) build.precision = Precision::kInt8;
    source_.load_plugins();
    const ModelSource model{.path = source_.path(), .outputs = build.outputs};
    const QuantizationReport report = [&] {
      ProgressDisplay display;
      RuntimeOptions runtime = source_.runtime_options();
      runtime.progress = [&](auto... news) { display.update(news...); };
      return quantize_model(model, output_, build, samples_.calibration(model), runtime);
    }();
    if (!json_path_.empty()) write_json(json_path_, json_of(report));
    if (json_path_ == kStandardOutput) return;
    print_report(report);
    fmt::print("wrote   {}\n", output_);
  }

 private:
  EngineSource source_;
  CalibrationSource samples_;
  std::string output_;
  std::string json_path_;
};

const bool kRegistered =
    register_command<Quantize>(65, "quantize", "Write an ONNX model with 8-bit layers, or with 8- or 4-bit weights");

}  // namespace
}  // namespace camshaft::cli
