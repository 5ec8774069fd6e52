#include <fmt/format.h>

#include "base/files.h"
#include "command.h"
#include "engine_source.h"
#include "output_file.h"
#include "reports.h"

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
  }

  void run() override {
    if (output_.empty()) {
      map_file(source_.path());  // If the model's folder is missing, it is the model that the error should name.
      output_ = engine_path_for(source_.path());
    }
    check_output_path(output_, source_.path());
    const Engine engine = source_.build();
    without_interruption([&] { engine.save(output_); });
    print_ports(engine);
    fmt::print("wrote   {}\n", output_);
  }

 private:
  EngineSource source_;
  std::string output_;
};

const bool kRegistered = register_command<Build>(10, "build", "Compile an ONNX model into an engine file");

}  // namespace
}  // namespace camshaft::cli
