#include <camshaft/context.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/dtypes.h"
#include "base/host_tensor.h"
#include "base/text.h"
#include "command.h"
#include "engine_source.h"
#include "input_source.h"
#include "output_file.h"
#include "protected_files.h"
#include "terminal.h"
#include "tools/npz.h"

namespace camshaft::cli {
namespace {

constexpr int64_t kElementsShown = 10;

/// A sequence's elements become NAME.0, NAME.1 and so on.
std::vector<NamedTensor> tensors_of(const std::string& name, const IoValue& value) {
  if (value.is_tensor()) return {{name, value.tensor()}};
  std::vector<NamedTensor> elements;
  if (!value.has_value()) return elements;
  for (const Tensor& element : value.sequence())
    elements.push_back({fmt::format("{}.{}", name, elements.size()), element});
  return elements;
}

std::string first_elements(const Tensor& tensor) {
  const Tensor head(tensor.dtype(), {std::min(tensor.element_count(), kElementsShown)}, tensor.data());
  if (head.dtype() == DType::kString) {
    return join(head.elements<std::string>(), " ", [](const std::string& text) { return fmt::format("{:?}", text); });
  }
  if (is_opaque(head.dtype())) {
    return join(head.elements<uint8_t>(), " ", [](uint8_t bits) { return fmt::format("{:#04x}", bits); });
  }
  if (head.dtype() == DType::kUInt64) return join(head.elements<uint64_t>(), " ");
  if (!is_float(head.dtype())) return join(to_ints(head), " ");
  return join(to_doubles(head), " ", [](double value) { return fmt::format("{:.5g}", value); });
}

std::string statistics(const Tensor& tensor) {
  std::vector<double> values = to_doubles(tensor);
  const size_t nan_count = std::erase_if(values, [](double value) { return std::isnan(value); });
  if (values.empty()) return "all NaN";
  double sum = 0;
  for (const double value : values) sum += value;
  const auto [min, max] = std::minmax_element(values.begin(), values.end());
  return fmt::format("min {:.5g}, mean {:.5g}, max {:.5g}{}", *min, sum / static_cast<double>(values.size()), *max,
                     nan_count > 0 ? fmt::format(", and {} NaN", nan_count) : "");
}

void print_summary(const NamedTensor& output) {
  const Tensor& tensor = output.tensor;
  fmt::print("{}: {}[{}]\n", output.name, name_of(tensor.dtype()), join(tensor.shape()));
  if (tensor.element_count() == 0) return;
  const bool is_cut = tensor.element_count() > kElementsShown;
  fmt::print("  {}{}\n", first_elements(tensor), is_cut ? " ..." : "");
  if (is_cut && tensor.dtype() != DType::kString && !is_opaque(tensor.dtype()))
    fmt::print("  {}\n", statistics(tensor));
}

class Run : public Command {
 public:
  void declare(Options& options) override {
    source_.declare(options);
    inputs_.declare(options);
    options.push_back({"-o,--output", &output_, "FILE.npz", "Where to write the outputs in full"});
  }

  void run() override {
    protect_model(source_.path());
    inputs_.protect_files();
    if (!output_.empty()) check_output_path(output_);
    const Engine engine = source_.build_or_load();
    const std::vector<IoValue> outputs = Context(engine).run(
        inputs_.names_files() ? inputs_.read(engine) : inputs_.read_or_generate(engine, source_.shapes()));

    std::vector<NamedTensor> all;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::vector<NamedTensor> tensors = tensors_of(engine.outputs()[i].name, outputs[i]);
      if (tensors.empty()) fmt::print("{}: empty\n", engine.outputs()[i].name);
      std::for_each(tensors.begin(), tensors.end(), print_summary);
      all.insert(all.end(), tensors.begin(), tensors.end());
    }
    if (output_.empty()) return;
    without_interruption([&] { write_npz(output_, all); });
    note("wrote " + output_);
  }

 private:
  EngineSource source_;
  InputSource inputs_;
  std::string output_;
};

const bool kRegistered = register_command<Run>(20, "run", "Run a model or an engine once, and show its outputs");

}  // namespace
}  // namespace camshaft::cli
