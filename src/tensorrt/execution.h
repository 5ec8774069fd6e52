// An execution context: runs on the program's own addresses and streams. Nothing can check that they are large enough.
#pragma once

#include <camshaft/context.h>

#include "tensorrt/bound_engine.h"
#include "tensorrt/plugin_calls.h"

namespace camshaft::tensorrt {

struct OutputAllocator {
  std::function<void*(void* current, size_t bytes, size_t alignment, void* stream)> allocate;
  std::function<void(const Shape&)> notify_shape;
};

/// Tensors are given by their index in the engine.
class Execution {
 public:
  explicit Execution(std::shared_ptr<BoundEngine> engine);

  const BoundEngine& engine() const { return *engine_; }
  int profile() const { return profile_; }
  void set_profile(int profile);

  /// It refuses a shape outside the profile, though Camshaft could run it: programs size their buffers by that.
  void set_input_shape(int index, const Shape& shape);
  /// The elements of a shape input, in place of an address.
  void set_values(int index, const Ints& values);
  /// An extent that depends on an input's values is -1 until a run has shown it.
  Shape shape_of(int index) const;
  Shape strides_of(int index) const;
  /// At the greatest input shapes, or -1 if it depends on data.
  int64_t max_output_bytes(int index) const;
  /// The inputs that have no valid shape yet.
  std::vector<int> unshaped_inputs() const;

  void set_address(int index, void* address) { slots_.at(index).address = address; }
  void* address_of(int index) const { return slots_.at(index).address; }
  /// All of them, in the order of one profile's bindings.
  void set_addresses(void* const* addresses);
  void set_allocator(int index, std::optional<OutputAllocator> allocator);

  /// `batch` counts only if the engine's is implicit.
  void enqueue(void* stream, int64_t batch = 1);
  void synchronize() { context_.synchronize(); }
  /// Runs the last inputs again to time them, and reports each layer.
  void report_times(const std::function<void(const std::string& layer, float milliseconds)>& report);

 private:
  struct Slot {
    Shape shape;
    bool has_run = false;  ///< Whether an output's shape is that of a run with the present inputs' shapes.
    void* address = nullptr;
    std::optional<Tensor> values;
    std::optional<OutputAllocator> allocator;
  };

  Shape output_shape(int index, const std::vector<Shape>& input_shapes) const;
  std::vector<IoValue> inputs() const;

  std::shared_ptr<BoundEngine> engine_;
  int64_t refit_count_;
  Engine model_;
  PluginInstances plugins_;
  Context context_;  ///< It waits for its work, so it goes before the plugins do.
  std::vector<Slot> slots_;
  int profile_ = 0;
  int64_t batch_ = 1;
};

}  // namespace camshaft::tensorrt
