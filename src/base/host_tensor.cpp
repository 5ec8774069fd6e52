#include "base/host_tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/check.h"
#include "base/dtypes.h"
#include "base/text.h"

namespace camshaft {
namespace {

/// static_cast, but defined for floats beyond an integer's range.
template <class To, class From>
To convert(From value) {
  using Wide = ComputeType<To>;
  const auto source = static_cast<ComputeType<From>>(value);
  if constexpr (std::is_floating_point_v<decltype(source)> && std::is_integral_v<Wide> && !std::is_same_v<Wide, bool>) {
    using Limits = std::numeric_limits<Wide>;
    if (std::isnan(source)) return 0;
    if (source <= static_cast<double>(Limits::min())) return Limits::min();
    if (source >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(static_cast<Wide>(source));
}

template <class Number>
Tensor tensor_from(DType dtype, Shape shape, std::span<const Number> values) {
  Tensor tensor(dtype, std::move(shape));
  check(tensor.element_count() == std::ssize(values), "there is one value for each element");
  visit_arithmetic(dtype, [&]<class T>(T) {
    std::transform(values.begin(), values.end(), tensor.elements<T>().begin(), convert<T, Number>);
  });
  return tensor;
}

template <class Number>
std::vector<Number> numbers_in(const Tensor& tensor) {
  std::vector<Number> values(tensor.element_count());
  visit_arithmetic(tensor.dtype(), [&]<class T>(T) {
    const auto elements = tensor.elements<const T>();
    std::transform(elements.begin(), elements.end(), values.begin(), convert<Number, T>);
  });
  return values;
}

}  // namespace

int64_t element_count(std::span<const int64_t> shape) {
  constexpr int64_t kMostElements = int64_t{1} << 56;  // So that sizes in bytes cannot overflow.
  int64_t count = 1;
  bool overflows = false;
  bool is_empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) throw Error(fmt::format("the shape [{}] has a negative extent", join(shape)));
    is_empty |= extent == 0;
    overflows |= __builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count);
  }
  if (overflows || count > kMostElements) throw Error(fmt::format("the shape [{}] has too many elements", join(shape)));
  return is_empty ? 0 : count;
}

Ints strides_of(std::span<const int64_t> shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

Tensor tensor_of_ints(DType dtype, Shape shape, std::span<const int64_t> values) {
  return tensor_from(dtype, std::move(shape), values);
}

Tensor tensor_of_doubles(DType dtype, Shape shape, std::span<const double> values) {
  return tensor_from(dtype, std::move(shape), values);
}

Tensor zero_tensor(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  if (dtype != DType::kString) std::memset(tensor.data(), 0, tensor.size_bytes());
  return tensor;
}

Tensor copy_of(const Tensor& tensor) {
  Tensor copy(tensor.dtype(), tensor.shape());
  if (tensor.dtype() == DType::kString) {
    std::copy_n(tensor.elements<std::string>().begin(), tensor.element_count(), copy.elements<std::string>().begin());
  } else if (tensor.element_count() > 0) {
    std::memcpy(copy.data(), tensor.data(), tensor.size_bytes());
  }
  return copy;
}

Ints to_ints(const Tensor& tensor) { return numbers_in<int64_t>(tensor); }
std::vector<double> to_doubles(const Tensor& tensor) { return numbers_in<double>(tensor); }

bool identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.data() == b.data() || a.element_count() == 0) return true;
  if (a.dtype() != DType::kString) return std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
  const auto strings = a.elements<std::string>();
  return std::equal(strings.begin(), strings.end(), b.elements<std::string>().begin());
}

std::string describe(DType dtype, std::span<const int64_t> shape) {
  return fmt::format("{}[{}]", short_name_of(dtype), join(shape));
}

}  // namespace camshaft
