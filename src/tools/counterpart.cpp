#include "tools/counterpart.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/dtypes.h"
#include "ir/builder.h"
#include "passes/rearrange.h"
#include "reference/routines.h"
#include "tools/comparison.h"

namespace camshaft {
namespace {

constexpr int kSamples = 512;
/// A tensor with more long axes has too many orders, and is tried only as it is.
constexpr int kMaxPermutedRank = 5;

bool is_numeric(DType dtype) { return is_float(dtype) || is_integer(dtype) || dtype == DType::kBool; }

double element_of(const Tensor& tensor, int64_t position) {
  return visit_arithmetic(tensor.dtype(), [&]<class T>(T) {
    return static_cast<double>(static_cast<ComputeType<T>>(tensor.elements<T>()[position]));
  });
}

Shape long_axes_of(const Tensor& tensor) {
  Shape extents = tensor.shape();
  std::erase(extents, 1);
  return extents;
}

std::vector<Ints> orders_of(const Shape& axes) {
  std::vector<Ints> orders;
  Ints order = first_axes(static_cast<int>(axes.size()));
  do {
    orders.push_back(order);
  } while (axes.size() <= kMaxPermutedRank && std::ranges::next_permutation(order).found);
  return orders;
}

}  // namespace

void Counterpart::consider(const Tensor& candidate) {
  if (candidate.element_count() != actual_.element_count() || candidate.element_count() == 0 ||
      !is_numeric(actual_.dtype()) || compute_type(candidate.dtype()) != compute_type(actual_.dtype())) {
    return;
  }
  const Shape theirs = long_axes_of(candidate);
  for (const Ints& order : orders_of(theirs)) try_order(candidate.reshaped(theirs), order);

  // The model may have merged axes that the engine keeps apart, as a Flatten does.
  const Shape ours = long_axes_of(actual_);
  if (std::ranges::is_permutation(ours, theirs)) return;
  for (const Ints& order : orders_of(ours)) {
    if (!std::ranges::is_sorted(order)) try_order(candidate.reshaped(permute(ours, inverse_permutation(order))), order);
  }
}

void Counterpart::try_order(const Tensor& candidate, const Ints& order) {
  // A tie on the samples goes to all the elements, and then to the later value: a kernel stores its last.
  const double distance = sampled_distance(candidate, order);
  if (closest_ && (distance > distance_ || (distance == distance_ && !std::ranges::is_sorted(order)))) return;
  if (closest_ && distance == distance_ && error() < error_against(candidate, order)) return;
  closest_ = candidate;
  order_ = order;
  distance_ = distance;
}

double Counterpart::sampled_distance(const Tensor& candidate, const Ints& order) const {
  const Shape extents = permute(candidate.shape(), order);
  const Ints strides = permute(strides_of(candidate.shape()), order);
  std::minstd_rand random;
  double distance = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const auto position = static_cast<int64_t>(random() % actual_.element_count());
    int64_t source = 0;
    int64_t rest = position;
    for (size_t axis = extents.size(); axis-- > 0; rest /= extents[axis])
      source += rest % extents[axis] * strides[axis];
    const double difference = element_of(actual_, position) - element_of(candidate, source);
    if (std::isfinite(difference)) distance += difference * difference;
  }
  return distance;
}

std::optional<double> Counterpart::error() const {
  return closest_ ? std::optional(error_against(*closest_, order_)) : std::nullopt;
}

double Counterpart::error_against(const Tensor& candidate, const Ints& order) const {
  return relative_error(actual_, reference::transpose(candidate, order).reshaped(actual_.shape()));
}

std::optional<Tensor> Counterpart::in_order_of_closest() const {
  if (!closest_) return std::nullopt;
  return reference::transpose(actual_.reshaped(permute(closest_->shape(), order_)), inverse_permutation(order_));
}

int64_t Counterpart::excess_non_finite() const {
  if (!closest_) return is_half(actual_.dtype()) ? count_non_finite(actual_) : 0;
  const int64_t count = count_non_finite(actual_);
  return count == 0 ? 0 : std::max<int64_t>(count - count_non_finite(*closest_), 0);
}

}  // namespace camshaft
