#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "command.h"
#include "engine/ports.h"
#include "engine_source.h"
#include "input_source.h"
#include "output_file.h"
#include "protected_files.h"
#include "reports.h"
#include "terminal.h"
#include "tools/keep_fp32.h"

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
    options.push_back(
        {"--max-error", &max_error_, "X", "With sample inputs, the relative L2 error that fp16 or bf16 may cause"});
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
    const std::optional<KeptNodes> kept = keep_what_samples_need();
    const Engine engine = source_.build();
    without_interruption([&] { engine.save(output_); });
    if (!json_path_.empty()) write_json(json_path_, report_of(engine, kept));
    if (json_path_ == kStandardOutput) return;
    print_ports(engine);
    if (kept) {
      for (const auto& [name, op_type, reason] : kept->nodes)
        fmt::print("fp32    {} ({}): {}\n", name, op_type, reason);
      fmt::print("error   {:.2g} on the sample inputs\n", kept->error);
    }
    fmt::print("wrote   {}\n", output_);
  }

 private:
  /// Has the build keep in fp32 the nodes that need it.
  std::optional<KeptNodes> keep_what_samples_need() {
    if (!samples_.names_files()) {
      if (max_error_ != 0) throw UsageError("--max-error needs sample inputs", "give them with --inputs or --input");
      return std::nullopt;
    }
    source_.load_plugins();
    const ModelSource model{.path = source_.path(), .outputs = source_.build_options().outputs};
    const std::vector<IoSpec> specs = specs_of(model.import().inputs);
    const InputSet sample = in_input_order(specs, samples_.read_files(specs));
    ProgressDisplay display;
    RuntimeOptions runtime = source_.runtime_options();
    runtime.progress = [&](auto... news) { display.update(news...); };
    const KeptNodes kept = choose_kept_nodes(model, source_.build_options(), runtime, {&sample, 1}, max_error_);
    for (const KeptNode& node : kept.nodes) source_.keep_in_fp32(node.name);
    source_.skip_overflow_check();
    return kept;
  }

  Json report_of(const Engine& engine, const std::optional<KeptNodes>& kept) const {
    Json report = json_of(engine, output_);
    if (!kept) return report;
    report["error"] = kept->error;
    report["kept_in_fp32"] = Json::array();
    for (const auto& [name, op_type, reason] : kept->nodes) {
      report["kept_in_fp32"].push_back({{"name", name}, {"op_type", op_type}, {"reason", reason}});
    }
    return report;
  }

  InputSource samples_;
  double max_error_ = 0;
  std::string json_path_;
  EngineSource source_;
  std::string output_;
};

const bool kRegistered = register_command<Build>(10, "build", "Compile an ONNX model into an engine file");

}  // namespace
}  // namespace camshaft::cli
