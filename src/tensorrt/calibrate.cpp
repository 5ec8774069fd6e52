#include "tensorrt/calibrate.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <filesystem>

#include "tensorrt/driver.h"
#include "tools/quantize/quantizer.h"
#include "tools/write_file.h"

namespace camshaft::tensorrt {
namespace {

class TemporaryFolder {
 public:
  TemporaryFolder() : path_(std::filesystem::temp_directory_path() / "camshaft-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr)
      throw Error("cannot make the folder " + path_, "set TMPDIR to a writable one");
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string file(std::string_view name) const { return fmt::format("{}/{}", path_, name); }

 private:
  std::string path_;
};

/// Later lines of a cache replace earlier ones.
std::string with_ranges(std::string cache, const std::map<std::string, double>& ranges) {
  constexpr double kLargestInt8 = 127;
  if (cache.empty() && !ranges.empty()) cache = "TRT-101600-EntropyCalibration2";
  for (const auto& [name, range] : ranges)
    cache += fmt::format("\n{}: {:08x}", name, std::bit_cast<uint32_t>(static_cast<float>(range / kLargestInt8)));
  return cache;
}

Tensor batch_buffer(const ValueSyntax& input, const Assembly& assembly, const BuildSettings& settings,
                    bool has_implicit_batch) {
  if (!input.type.dtype || input.type.is_sequence || *input.type.dtype == DType::kString)
    throw Error(fmt::format("a calibrator cannot give \"{}\", which is not a tensor of numbers", input.name));
  const Profile profile =
      settings.calibration_profile.value_or(settings.profiles.empty() ? Profile() : settings.profiles[0]);
  if (const auto found = profile.shapes.find(input.name); found != profile.shapes.end()) {
    Shape shape = found->second[1];
    if (assembly.channels_last.contains(input.name) && shape.size() > 2) shape = with_channels_last(shape);
    return {*input.type.dtype, shape};
  }
  Shape shape;
  for (const ExtentSyntax& extent : input.type.shape.value_or(std::vector<ExtentSyntax>(1)))
    shape.push_back(extent.number.value_or(-1));
  if (has_implicit_batch && shape[0] < 0) shape[0] = settings.calibrator->batch_size;
  if (std::ranges::count(shape, -1) > 0)
    throw Error(fmt::format("calibration needs the shape of \"{}\"", input.name), "call set_calibration_profile()");
  return {*input.type.dtype, shape};
}

/// A calibrator gives each batch once, and calibration reads it several times, so they wait in the folder.
void gather_batches(const Calibrator& calibrator, const std::vector<NamedTensor>& buffers,
                    const TemporaryFolder& folder, Calibration& calibration) {
  std::vector<std::string> names;
  for (const NamedTensor& buffer : buffers) names.push_back(buffer.name);
  const auto path_of = [&folder](size_t sample, size_t input) {
    return folder.file(fmt::format("{}.{}", sample, input));
  };
  for (std::vector<const void*> addresses; !(addresses = calibrator.next_batch(names)).empty();
       ++calibration.sample_count) {
    if (addresses.size() != buffers.size())
      throw Error(fmt::format("the calibrator gave {} addresses for {} inputs", addresses.size(), buffers.size()));
    for (size_t i = 0; i < buffers.size(); ++i) {
      const Tensor& buffer = buffers[i].tensor;
      read_into(buffer, addresses[i]);
      AtomicFile file(path_of(calibration.sample_count, i));
      file.write({static_cast<const char*>(buffer.data()), buffer.size_bytes()});
      file.commit(false);
    }
  }
  if (calibration.sample_count == 0) throw Error("the calibrator gave neither a batch nor a cache");
  calibration.read_sample = [buffers, path_of](size_t sample) {
    NamedValues values;
    for (size_t i = 0; i < buffers.size(); ++i) {
      const Tensor copy(buffers[i].tensor.dtype(), buffers[i].tensor.shape());
      map_file(path_of(sample, i)).bytes.copy(static_cast<char*>(copy.data()), copy.size_bytes());
      values[buffers[i].name] = copy;
    }
    return values;
  };
}

}  // namespace

CalibratedEngine build_calibrated(const ModelSyntax& model, const BuildOptions& build, const Calibration& calibration,
                                  const RuntimeOptions& runtime) {
  const TemporaryFolder folder;
  AtomicFile weights(folder.file("weights"));
  write_file(folder.file("model.onnx"), write_model(model, weights, "weights"));
  weights.commit(false);
  return camshaft::build_calibrated(folder.file("model.onnx"), build, calibration, runtime);
}

std::optional<Engine> calibrate(const Assembly& assembly, const BuildSettings& settings, bool has_implicit_batch,
                                const BuildOptions& build, const RuntimeOptions& runtime) {
  const std::optional<Calibrator>& calibrator = settings.calibrator;
  const std::string saved = calibrator ? calibrator->read_cache() : "";
  Calibration calibration{.cache = with_ranges(saved, assembly.ranges)};
  if (!calibrator && calibration.cache.empty()) return std::nullopt;

  const TemporaryFolder folder;
  if (calibrator && saved.empty()) {
    std::vector<NamedTensor> buffers;
    for (const ValueSyntax& input : assembly.model.graph.inputs)
      buffers.push_back({input.name, batch_buffer(input, assembly, settings, has_implicit_batch)});
    gather_batches(*calibrator, buffers, folder, calibration);
    calibration.ranges = calibrator->takes_min_max ? RangeMethod::kMinMax : RangeMethod::kBest;
  }
  const auto [engine, report] = build_calibrated(assembly.model, build, calibration, runtime);
  const auto count = std::ranges::count(report.layers, "", &QuantizationReport::Layer::reason);
  settings.log(LogLevel::kInfo, fmt::format("{} layers are in INT8, {} not", count, std::ssize(report.layers) - count));
  if (calibration.sample_count > 0) calibrator->write_cache(report.cache);
  return engine;
}

}  // namespace camshaft::tensorrt
