#pragma once

#include <optional>

#include "base/host_tensor.h"

namespace camshaft {

/// Finds which of a model's values an engine's value stands for. The engine's may have its axes in another order and
/// be reshaped, so each order is tried on a sample of the elements.
class Counterpart {
 public:
  explicit Counterpart(Tensor actual) : actual_(std::move(actual)) {}

  void consider(const Tensor& candidate);

  /// Against the closest candidate, over all elements. Nothing if none had as many.
  std::optional<double> error() const;
  /// The NaNs and infinities beyond that candidate's. Without one, those of a half type, which are overflows.
  int64_t excess_non_finite() const;
  /// The engine's elements, in the order that that candidate has them.
  std::optional<Tensor> in_order_of_closest() const;

 private:
  void try_order(const Tensor& candidate, const Ints& order);
  double sampled_distance(const Tensor& candidate, const Ints& order) const;
  double error_against(const Tensor& candidate, const Ints& order) const;

  Tensor actual_;
  std::optional<Tensor> closest_;
  Ints order_;
  double distance_ = 0;
};

}  // namespace camshaft
