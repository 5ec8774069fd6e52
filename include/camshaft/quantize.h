// Quantizing a float model. docs/quantization.md describes the method.
#pragma once

#include <camshaft/engine.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace camshaft {

/// How the range of each activation is chosen.
enum class RangeMethod : uint8_t {
  kBest,        ///< Whichever of the others gives the least error on the samples.
  kMinMax,      ///< All that the samples reach.
  kPercentile,  ///< Without the largest 0.001% of the magnitudes.
  kEntropy,     ///< The range whose histogram loses the least information.
};

/// "best", "minmax", "percentile" or "entropy".
std::string_view name_of(RangeMethod method);
/// Fails with the valid names.
RangeMethod parse_range_method(std::string_view name);

/// What Precision::kInt8 and kFp8 need.
struct Calibration {
  size_t sample_count = 0;
  /// Gives one set of inputs, on the host. Each is asked for several times, and only one is held at a time.
  std::function<NamedValues(size_t sample)> read_sample;
  RangeMethod ranges = RangeMethod::kBest;
  /// The relative L2 error that an output may have on the samples. 0 stands for 0.1.
  double max_error = 0;
  /// The text of a calibration cache, from a report or from TensorRT. Its ranges are used as they are, and with no
  /// samples, a layer whose input it lacks stays in floats.
  std::string cache;
};

struct QuantizationReport {
  /// A convolution or matrix product with constant weights.
  struct Layer {
    std::string name;
    std::string op_type;
    std::string reason;  ///< Why it stays in floats. Empty if it is quantized.
  };
  std::vector<Layer> layers;
  /// These two follow from samples.
  std::optional<double> error;
  std::optional<RangeMethod> ranges;
  /// As Calibration::cache, it gives the same model again without the samples.
  std::string cache;
};

/// Writes a model with QuantizeLinear and DequantizeLinear nodes. Of `build`, it reads `precision`, `weights`,
/// `keep_fp32` and `outputs`: either the precision is kInt8 or kFp8, or the weights have a format. The samples run
/// where `runtime` says.
QuantizationReport quantize_model(const std::string& onnx_path, const std::string& output_path,
                                  const BuildOptions& build, const Calibration& calibration = {},
                                  const RuntimeOptions& runtime = {});

struct CalibratedEngine {
  Engine engine;
  QuantizationReport report;
};
/// Builds a float model in Precision::kInt8 or kFp8. Layers for which the device has no 8-bit kernel stay in floats.
CalibratedEngine build_calibrated(const std::string& onnx_path, const BuildOptions& build,
                                  const Calibration& calibration, const RuntimeOptions& runtime = {});

}  // namespace camshaft
