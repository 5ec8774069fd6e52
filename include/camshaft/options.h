#pragma once

#include <camshaft/tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace camshaft {

/// How far an engine may depart from the model's float32 arithmetic. Inputs and outputs always keep their types.
enum class Precision : uint8_t {
  kFp32,  ///< Not at all: IEEE single precision.
  kTf32,  ///< Convolutions and matrix products on the GPU may round their operands to TF32.
  kFp16,  ///< Weights and activations are stored as float16 where that is safe. Sums are taken in float32.
  kBf16,  ///< The same, with bfloat16.
  /// As kFp16 around the layers that are quantized, of which the model must have some. quantize.h adds them.
  kInt8,
  kFp8,  ///< The same, with float8_e4m3fn.
};

/// int8 or fp8.
inline bool is_quantized(Precision precision) { return precision == Precision::kInt8 || precision == Precision::kFp8; }

/// "fp32", "tf32", "fp16", "bf16", "int8" or "fp8".
std::string_view name_of(Precision precision);
/// Fails with the valid names.
Precision parse_precision(std::string_view name);

/// How the weights of matrix products are stored. Activations stay floats, so no sample inputs are needed.
enum class WeightFormat : uint8_t {
  kFloat,  ///< As the precision has it.
  kInt8,   ///< With a scale for each output channel.
  kInt4,   ///< With a scale and a zero point for each 32 weights.
  kFp8,    ///< float8_e4m3fn, with a scale for each output channel.
};

/// "float", "int8", "int4" or "fp8".
std::string_view name_of(WeightFormat format);
/// Fails with the valid names.
WeightFormat parse_weight_format(std::string_view name);

/// Shapes to tune for, by input name. Other shapes still run.
using ShapeHint = std::map<std::string, Shape>;

/// Hears of a build's progress, on the thread that builds. `total` is 0 if a stage's length is unknown. It may throw to
/// interrupt the build, and the exception reaches the caller.
using ProgressCallback = std::function<void(std::string_view stage, int64_t done, int64_t total)>;

/// Where an engine runs. None of this is stored in its file.
struct RuntimeOptions {
  /// If absent, the first GPU when it is usable, and otherwise the CPU. A GPU that is named is used, or it is an error.
  std::optional<Device> device;
  /// The most threads that a run on the CPU uses. 0 stands for every processor that the process may use.
  int threads = 0;
  /// Whether input shapes that keep coming get kernels of their own, made on a background thread. GPU only.
  bool specialize_repeated_shapes = true;
  ProgressCallback progress;
  /// Whether an fp16 build tries the model on generated inputs, briefly and on the CPU, and warns of an overflow.
  bool check_overflow = true;
  /// Plans for any GPU of this compute capability, such as 86, in place of `device`. That needs no GPU. The engine can
  /// be inspected and saved, and runs only once it has been loaded again.
  std::optional<int> architecture;
};

/// What goes into an engine. Its file records all of this.
struct BuildOptions {
  Precision precision = Precision::kFp32;
  std::vector<ShapeHint> shapes;
  /// 0 takes the likeliest tactic for each kernel, untimed. Levels 1 to 3 time more and more candidates.
  int effort = 2;
  /// Kernels that have not been timed after this long take their likeliest tactic.
  double tuning_limit_seconds = 20;
  /// Texts of the caller's own, such as class names, to keep with the engine. They affect nothing.
  std::map<std::string, std::string> notes;
  /// ONNX nodes that stay in float32 whatever the precision: names, operators, or patterns such as "/encoder/*/Add".
  std::vector<std::string> keep_fp32;
  /// Tensors of the main graph, inner ones too, to be the outputs in place of the model's own, in this order. What they
  /// do not need is never imported. An input that they do not need may be given or left out.
  std::vector<std::string> outputs;
  /// The nodes of `keep_fp32` keep their weights.
  WeightFormat weights = WeightFormat::kFloat;
  /// Inputs that a Sequence carries from step to step, each with the output that gives its next value. With an empty
  /// name in place of that, the input keeps the value that it is given.
  std::map<std::string, std::string> state;
  /// Whether to add the pairs whose names follow the usual patterns, such as "past.0.key" and "present.0.key".
  bool finds_state = false;
  /// Whether the engine keeps its model and named weights beside the optimized ones, so that it can be refitted.
  bool refittable = false;
  /// Initializers to keep as optional inputs, which a run may feed in their place: names, or patterns such as "*lora*".
  std::vector<std::string> overridable;
};

}  // namespace camshaft
