#include <fmt/format.h>

#include "command.h"
#include "engine_source.h"
#include "output_file.h"
#include "protected_files.h"
#include "terminal.h"
#include "tools/npz.h"

namespace camshaft::cli {
namespace {

std::map<std::string, Tensor> weights_in_npz(const std::string& path, const Engine& engine) {
  std::map<std::string, std::string> names;
  for (const IoSpec& weight : engine.weights()) names[name_in_npz(weight.name)] = weight.name;
  std::map<std::string, Tensor> weights;
  for (const auto& [name, value] : read_npz(path)) weights[names.contains(name) ? names[name] : name] = value.tensor();
  return weights;
}

class Refit : public Command {
 public:
  void declare(Options& options) override {
    source_.declare(options, "An engine file that was built with --refittable");
    std::erase_if(options, [](const Option& option) {
      return option.names != "model" && option.names != "--device" && option.names != "--plugin";
    });
    options.push_back(
        {"--from", &weights_path_, "FILE",
         "Another export of the model, or a .npz with some weights by name. Without it, they are listed"});
    options.push_back({"-o,--output", &output_, "FILE", "The new engine file"});
  }

  void run() override {
    if (weights_path_.empty() != output_.empty()) throw UsageError("--from and --output go together");
    if (output_.empty()) return list_weights();
    const bool is_npz = weights_path_.ends_with(".npz");
    protect_file(source_.path(), "the engine");
    is_npz ? protect_file(weights_path_, "the weights") : protect_model(weights_path_);
    check_output_path(output_);
    const Engine engine = source_.load(source_.path());
    const Engine refitted = [&] {
      ProgressDisplay display;
      const auto progress = [&](auto... news) { display.update(news...); };
      return is_npz ? engine.refit(weights_in_npz(weights_path_, engine), progress)
                    : engine.refit_from_onnx(weights_path_, progress);
    }();
    without_interruption([&] { refitted.save(output_); });
    fmt::print("wrote   {}\n", output_);
  }

 private:
  void list_weights() const {
    const Engine engine = source_.load(source_.path());
    if (!engine.build_options().refittable) throw Error("the engine is not refittable", "build it with --refittable");
    for (const IoSpec& weight : engine.weights()) fmt::print("weight  {}: {}\n", weight.name, type_string(weight));
  }

  EngineSource source_;
  std::string weights_path_;
  std::string output_;
};

const bool kRegistered = register_command<Refit>(67, "refit", "Give an engine new weights, without tuning again");

}  // namespace
}  // namespace camshaft::cli
