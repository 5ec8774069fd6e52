#pragma once

#include <camshaft/io.h>
#include <camshaft/options.h>
#include <camshaft/report.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace camshaft {

class PlannedEngine;
class Sequence;

/// A model compiled for a device. It is immutable: copies share one engine, which any number of threads may use, each
/// through a Context of its own. Every failure is an Error.
class Engine {
 public:
  static Engine build(const std::string& onnx_path, const BuildOptions& build = {}, const RuntimeOptions& runtime = {});
  /// Builds from a serialized ModelProto. Its external data, if any, is looked for in `data_folder`.
  static Engine build_from_bytes(std::string_view onnx, const BuildOptions& build = {},
                                 const RuntimeOptions& runtime = {}, const std::string& data_folder = {});
  /// Opens an engine file, whichever device it was built on. The file is mapped, so while the engine lives it may be
  /// deleted or replaced, as save() does, but not overwritten in place.
  static Engine load(const std::string& path, const RuntimeOptions& runtime = {});
  /// Copies what it needs of the bytes.
  static Engine load_from_bytes(std::string_view bytes, const RuntimeOptions& runtime = {});

  /// A failure leaves no partial file, and does not harm an existing one.
  void save(const std::string& path) const;
  std::string to_bytes() const;

  /// In the graph's order.
  const std::vector<IoSpec>& inputs() const;
  const std::vector<IoSpec>& outputs() const;
  /// Fails with the names that there are.
  int input_index(std::string_view name) const;
  int output_index(std::string_view name) const;
  /// The outputs' shapes, given a shape for each input. One that is a sequence or depends on data is absent.
  std::vector<std::optional<Shape>> output_shapes(Span<const Shape> input_shapes) const;

  const BuildOptions& build_options() const;
  Device device() const;
  /// "cpu", "cuda:N", or such as "sm_86" if it was planned for an architecture and so cannot run.
  std::string device_name() const;
  std::string device_description() const;
  /// The work of a run at any shape, in order.
  std::vector<StepReport> steps() const;
  /// The memory that the weights take on the device, which all contexts share.
  size_t weight_bytes() const;

  /// A new run of steps, with state of its own. The engine must have been built with some. sequence.h has the class.
  Sequence start() const;
  /// As steps(), for a run of such a sequence.
  std::vector<StepReport> sequence_steps() const;

  /// What refit() can replace. Empty unless the engine was built as refittable.
  std::vector<IoSpec> weights() const;
  /// A new engine, as a build with these weights in place of the present ones would give it, which compiles and times
  /// no kernel that this one has. They are copied, from the host or the engine's device, where their work must have
  /// ended. The error lists every wrong name, type and shape.
  Engine refit(const std::map<std::string, Tensor>& weights, const ProgressCallback& progress = {}) const;
  /// The same with all the weights of another export of the model.
  Engine refit_from_onnx(const std::string& onnx_path, const ProgressCallback& progress = {}) const;
  Engine refit_from_bytes(std::string_view onnx, const std::string& data_folder = {},
                          const ProgressCallback& progress = {}) const;

  /// Waits until the repeated shapes that were being tuned in the background have their kernels.
  void wait_for_tuning() const;

 private:
  friend class Context;
  friend PlannedEngine& planned_of(const Engine& engine) { return *engine.planned_; }
  friend Engine engine_of(std::shared_ptr<PlannedEngine> planned);
  explicit Engine(std::shared_ptr<PlannedEngine> planned) : planned_(std::move(planned)) {}

  std::shared_ptr<PlannedEngine> planned_;
};

}  // namespace camshaft
