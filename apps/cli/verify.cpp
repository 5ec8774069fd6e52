#include <fmt/format.h>

#include "command.h"
#include "engine_source.h"
#include "input_source.h"
#include "output_file.h"
#include "protected_files.h"
#include "reports.h"
#include "terminal.h"
#include "tools/input_files.h"
#include "tools/verification.h"

namespace camshaft::cli {
namespace {

class Verify : public Command {
 public:
  void declare(Options& options) override {
    source_.declare(options, "An ONNX model");
    inputs_.declare(options);
    options.insert(
        options.end(),
        {{"--engine", &engine_path_, "FILE", "The engine to check. By default, one is built"},
         {"--expected", &expected_path_, "FILE|FOLDER", "Outputs to compare with: .npz, NAME.npy or output_N.pb files"},
         {"--tolerance", &options_.tolerance, "X", "On each output's relative L2 error. By default, by the precision"},
         {"--kernels", &options_.traces_always, "", "List every kernel's error, even if the outputs are right"},
         {"--reduce", &options_.reduced_path, "FILE.onnx", "On a mismatch, write the smallest model that shows it"},
         {"--reduce-limit", &options_.reduce_limit_seconds, "SECONDS", "When to stop and write the smallest so far"},
         {"--json", &json_path_, "FILE", "Write the report as JSON too, or with -, instead"}});
  }

  void run() override {
    check_outputs();
    const Verification verification = verify(engine_path_.empty() ? source_.build() : source_.load(engine_path_));
    fmt::print("{}", json_path_ == kStandardOutput ? to_json(verification) : to_string(verification));
    if (!json_path_.empty() && json_path_ != kStandardOutput) write_output(json_path_, to_json(verification));
    if (!verification.passed) throw Error("the engine's results differ from what is expected");
  }

 private:
  static void protect_expected(const std::string& path) { protect_file(path, "an expected output"); }

  void check_outputs() const {
    protect_model(source_.path());
    inputs_.protect_files();
    protect_file(engine_path_, "the engine");
    protect_expected(expected_path_);
    if (!options_.reduced_path.empty()) {
      check_output_path(options_.reduced_path);
      reserve_output(reduced_inputs_path(options_.reduced_path));
    }
    check_json_path(json_path_);
  }

  Verification verify(const Engine& engine) {
    options_.inputs = inputs_.read_files(engine.inputs());
    options_.shapes = source_.shapes();
    if (!expected_path_.empty())
      options_.expected = read_input_set(expected_path_, engine.outputs(), protect_expected, "output");
    ProgressDisplay display;
    options_.runtime = source_.runtime_options();
    options_.runtime.progress = [&](auto... news) { display.update(news...); };
    return verify_engine(engine, {.path = source_.path(), .outputs = engine.build_options().outputs}, options_);
  }

  EngineSource source_;
  InputSource inputs_;
  VerifyOptions options_;
  std::string engine_path_;
  std::string expected_path_;
  std::string json_path_;
};

const bool kRegistered =
    register_command<Verify>(35, "verify", "Check an engine against its model, and find what is wrong");

}  // namespace
}  // namespace camshaft::cli
