#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/executor.h"
#include "runtime/held_value.h"

namespace camshaft {

/// Whether a kernel or a copy on `device` can be given the tensor.
bool is_within_reach(const Tensor& tensor, Device device);

/// Where the caller wants one run's outputs.
class Destinations {
 public:
  struct Destination {
    bool is_asked = false;
    std::optional<Tensor> tensor;  ///< Absent if the executor is to allocate it.
    ByteRange range;
    bool overlaps_input = false;
  };

  Destinations(Device device, size_t output_count) : device_(device), destinations_(output_count) {}

  /// `options` outlives the run.
  void begin_run(std::span<const Tensor> inputs, const RunOptions& options);
  /// Asks the caller, the first time.
  const Destination& of(int output, DType dtype, const Shape& shape);
  /// Ends the run. The outputs are in the `results` of `slots`, and are copied to wherever else they are wanted.
  std::vector<Tensor> deliver(const Plan& plan, std::span<HeldValue> slots, Transfers& transfers);
  void abandon_run();

 private:
  void check(int output, const Tensor& given, const ByteRange& range, DType dtype, const Shape& shape) const;

  Device device_;
  std::vector<Destination> destinations_;
  std::vector<ByteRange> inputs_;
  const RunOptions* options_ = nullptr;
};

}  // namespace camshaft
