#include "tools/checked_simplify.h"

#include <camshaft/context.h>
#include <camshaft/error.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/dtypes.h"
#include "base/files.h"
#include "engine/generated_inputs.h"
#include "engine/ports.h"
#include "onnx/protobuf.h"
#include "tools/source_files.h"
#include "tools/write_file.h"

namespace camshaft {
namespace {

namespace fs = std::filesystem;

constexpr double kUnlike = std::numeric_limits<double>::infinity();

const BuildOptions& untuned() {
  static const BuildOptions options{.effort = 0};
  return options;
}

RuntimeOptions on_cpu() { return {.device = Device{}}; }

/// The relative L2 error, in float32's terms. Anything but finite floats must be the same.
double difference(const Tensor& got, const Tensor& want) {
  if (identical(got, want)) return 0;
  if (got.dtype() != want.dtype() || got.shape() != want.shape() || !is_float(want.dtype())) return kUnlike;
  const std::vector<double> a = to_doubles(got);
  const std::vector<double> b = to_doubles(want);
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (std::isfinite(b[i])) norm += b[i] * b[i];
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    if (!std::isfinite(a[i] - b[i])) return kUnlike;
    error += (a[i] - b[i]) * (a[i] - b[i]);
  }
  constexpr double kHalfAllowance = 100;
  return error == 0 ? 0 : std::sqrt(error / norm) / (is_half(want.dtype()) ? kHalfAllowance : 1);
}

double difference(const IoValue& got, const IoValue& want) {
  const PortValue a = to_port_value(got);
  const PortValue b = to_port_value(want);
  if (a.has_value() != b.has_value() || (a && a->size() != b->size())) return kUnlike;
  double largest = 0;
  for (size_t i = 0; a && i < a->size(); ++i) largest = std::max(largest, difference((*a)[i], (*b)[i]));
  return largest;
}

/// A run of the original model.
struct Sample {
  NamedValues inputs;
  NamedValues outputs;
};

Sample run_at(const Engine& engine, Context& context, const ShapeHint& shapes) {
  Sample sample;
  for (const auto& entry : shapes) engine.input_index(entry.first);
  generate_missing_inputs(engine.inputs(), shapes, sample.inputs);
  sample.outputs = context.run(sample.inputs);
  return sample;
}

/// Up to two, at sizes that the model turns out to accept. If there are none, `obstacle` says why.
std::vector<Sample> guess_samples(const Engine& engine, Context& context, const ShapeHint& fixed,
                                  std::string& obstacle) {
  constexpr std::pair<int64_t, int64_t> kSizes[] = {{2, 64}, {1, 96}, {1, 224}, {3, 3}, {1, 1}};
  std::vector<Sample> samples;
  std::vector<ShapeHint> tried;
  for (const auto& [batch, length] : kSizes) {
    const ShapeHint shapes = shapes_at(engine.inputs(), fixed, batch, length);
    if (samples.size() == 2 || std::ranges::count(tried, shapes) > 0) continue;
    tried.push_back(shapes);
    try {
      samples.push_back(run_at(engine, context, shapes));
    } catch (const Error& error) {
      obstacle =
          fmt::format("the model refuses generated inputs ({}), so give it some", error.diagnostics().front().cause);
    }
  }
  return samples;
}

std::optional<Engine> try_build_original(const SimplifyRequest& request, std::string& obstacle) {
  try {
    return request.path.empty() ? Engine::build_from_bytes(request.bytes, untuned(), on_cpu(), request.data_folder)
                                : Engine::build(request.path, untuned(), on_cpu());
  } catch (const Error& error) {
    obstacle = fmt::format("Camshaft cannot run the original ({})", error.diagnostics().front().cause);
    return std::nullopt;
  }
}

std::vector<Sample> sample_original(const SimplifyRequest& request, std::string& obstacle) {
  const std::optional<Engine> engine = try_build_original(request, obstacle);
  if (!engine) return {};
  Context context(*engine);
  std::vector<Sample> samples;
  if (request.make_inputs) {
    Sample& sample = samples.emplace_back();
    const std::vector<IoValue> inputs = request.make_inputs(*engine);
    for (size_t i = 0; i < inputs.size(); ++i) sample.inputs[engine->inputs()[i].name] = inputs[i];
    sample.outputs = context.run(sample.inputs);
  } else {
    for (ShapeHint shapes : request.check_shapes) {
      shapes.insert(request.options.fixed_shapes.begin(), request.options.fixed_shapes.end());
      samples.push_back(run_at(*engine, context, shapes));
    }
  }
  if (samples.empty()) samples = guess_samples(*engine, context, request.options.fixed_shapes, obstacle);
  if (samples.empty()) return {};
  for (const auto& [name, again] : context.run(samples.front().inputs)) {
    if (difference(again, samples.front().outputs.at(name)) <= request.tolerance) continue;
    obstacle = fmt::format("output \"{}\" of the original is random", name);
    return {};
  }
  obstacle.clear();
  return samples;
}

void check_result(const SimplifyRequest& request, const std::function<Engine()>& build_result, SimplifyReport& report) {
  report.unchecked_reason = "the check was turned off";
  const std::vector<Sample> samples =
      request.check ? sample_original(request, report.unchecked_reason) : std::vector<Sample>();
  if (samples.empty()) return;
  Context context(build_result());
  for (const Sample& sample : samples) {
    for (const auto& [name, output] : context.run(sample.inputs)) {
      const double error = difference(output, sample.outputs.at(name));
      if (error > request.tolerance) {
        const std::string how = error == kUnlike
                                    ? "in its shape, or in elements that must be exact"
                                    : fmt::format("by {:.2g}, above the tolerance of {:g}", error, request.tolerance);
        throw Error(
            fmt::format("output \"{}\" of the simplified model differs from the original's {}, so nothing was written",
                        name, how),
            "merging weights changes how they round: turn fusing off, or raise the tolerance");
      }
      report.largest_error = std::max(report.largest_error, error);
    }
    ++report.checked_runs;
  }
}

bool is_near_size_limit(const ModelSyntax& model) {
  constexpr size_t kMostInlineBytes = 2'000'000'000;
  size_t bytes = 0;
  for (const NamedTensor& initializer : model.graph.initializers) bytes += initializer.tensor.size_bytes();
  return bytes > kMostInlineBytes;
}

/// A folder beside the output, where a model and its data can be checked under their final names.
class StagingFolder {
 public:
  explicit StagingFolder(const fs::path& output) : path_(fmt::format("{}.{}.tmp", output.string(), getpid())) {
    std::error_code error;
    if (!fs::create_directory(path_, error))
      throw Error(fmt::format("cannot write beside \"{}\": {}", output.string(), error.message()));
  }
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  std::string staged(const fs::path& file) const { return path_ / file.filename(); }
  void publish(const fs::path& file) const {
    std::error_code error;
    fs::rename(staged(file), file, error);
    if (error) throw Error(fmt::format("cannot write \"{}\": {}", file.string(), error.message()));
  }

 private:
  fs::path path_;
};

/// A model that was renamed still reads the data file of its old name, which the output's may equal.
void refuse_to_replace_original(const ModelSyntax& model, const SimplifyRequest& request, const std::string& output) {
  if (request.output_path == request.path) return;  // The caller asks for it in place.
  std::vector<SourceFile> files{{request.path, "the model"}};
  for (const std::string& path : model.external_files)
    files.push_back({path, "the file that holds the original's weights"});
  refuse_to_replace(output, files);
}

void save_with_data(ModelSyntax model, const SimplifyRequest& request, SimplifyReport& report) {
  const fs::path output = request.output_path;
  const fs::path data_path = request.output_path + ".data";
  refuse_to_replace_original(model, request, data_path);
  const StagingFolder folder(output);
  AtomicFile data(folder.staged(data_path));
  write_file(folder.staged(output), write_model(std::exchange(model, {}), data, data_path.filename()));
  data.commit();
  check_result(
      request, [&] { return Engine::build(folder.staged(output), untuned(), on_cpu()); }, report);
  folder.publish(data_path);
  folder.publish(output);
  report.written_files = {output, data_path};
}

}  // namespace

SimplifyReport simplify_checked(const SimplifyRequest& request) {
  ModelSyntax model = request.path.empty() ? read_model_bytes(request.bytes, request.data_folder, Reading::kToRewrite)
                                           : read_model_file(request.path, Reading::kToRewrite);
  refuse_to_replace_original(model, request, request.output_path);
  SimplifyReport report{.before = count_operators(model.graph)};
  report.changes = simplify_model(model, request.options);
  report.after = count_operators(model.graph);

  if (request.output_path.empty() && is_near_size_limit(model)) {
    throw Error("the simplified model is too large for one ONNX message",
                "give a path to write it to, with its data beside it");
  }
  if (!request.output_path.empty() &&
      (request.external_data || !model.external_files.empty() || is_near_size_limit(model))) {
    save_with_data(std::move(model), request, report);
    return report;
  }
  std::string bytes = write_model(std::exchange(model, {}));
  check_result(
      request, [&] { return Engine::build_from_bytes(bytes, untuned(), on_cpu()); }, report);
  if (request.output_path.empty()) {
    report.onnx = std::move(bytes);
  } else {
    write_file(request.output_path, bytes);
    report.written_files = {request.output_path};
  }
  return report;
}

}  // namespace camshaft
