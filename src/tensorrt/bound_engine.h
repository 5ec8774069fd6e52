// An engine as TensorRT's interface shows it.
#pragma once

#include <camshaft/engine.h>

#include <mutex>

#include "tensorrt/engine_notes.h"

namespace camshaft::tensorrt {

struct BoundTensor {
  std::string name;
  DType dtype = DType::kFloat32;
  bool is_input = false;
  bool is_shape_input = false;                                      ///< The host reads it.
  nvinfer1::TensorFormat format = nvinfer1::TensorFormat::kLINEAR;  ///< Any other has the channels last.
  /// With the channels second whatever the format, and without an implicit batch. -1 is an extent that varies.
  Shape shape;
};

/// Tensors are numbered with the inputs first. As in version 8, the bindings repeat them for each profile.
class BoundEngine {
 public:
  /// Fails if one of its plugins has no creator.
  BoundEngine(Engine engine, const Log& log);
  static Engine load(std::string_view bytes, std::optional<Device> device);

  /// A refit replaces it, under the contexts that exist.
  Engine engine() const;
  int64_t refit_count() const;
  void replace(Engine refitted);

  const EngineNotes& notes() const { return notes_; }
  const std::vector<BoundTensor>& tensors() const { return tensors_; }
  int input_count() const { return input_count_; }
  int profile_count() const { return static_cast<int>(notes_.profiles.size()); }
  const std::vector<std::string>& binding_names() const { return binding_names_; }
  /// -1 if there is none.
  int find_binding(std::string_view name) const;
  /// Both fail if there is none.
  int index_of(std::string_view name) const;
  int index_of(int binding) const;

  /// Null if the profile does not bound the input.
  const Bounds* find_bounds(int index, int profile) const;
  /// Both fail if the engine was built without them.
  Bounds shape_bounds(int index, int profile) const;
  Bounds value_bounds(int index, int profile) const;

  /// Between the shape that the program sees and the model's own.
  Shape to_model(int index, Shape shape, int64_t batch) const;
  Shape from_model(int index, Shape shape) const;

  /// The steps that do work. TensorRT calls them layers.
  std::vector<StepReport> layers() const;
  /// A layer, or with -1 the whole engine, as an engine inspector gives it.
  std::string describe_layer(int index, bool as_json) const;

 private:
  mutable std::mutex mutex_;
  Engine engine_;
  int64_t refit_count_ = 0;
  EngineNotes notes_;
  std::vector<BoundTensor> tensors_;
  std::vector<std::string> binding_names_;
  int input_count_ = 0;
};

/// The names of the nodes whose work it does.
std::string layer_name_of(const StepReport& step);

}  // namespace camshaft::tensorrt
