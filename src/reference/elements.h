// What the reference routines share: a few C++ types that stand in for all the element types.
#pragma once

#include <camshaft/tensor.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "base/check.h"
#include "base/dtypes.h"
#include "base/host_tensor.h"
#include "base/parallel.h"
#include "ir/primitives.h"
#include "reference/scalar_functions.h"

namespace camshaft {

/// Elements that are widened at a time, on the stack.
inline constexpr int64_t kTileElements = 512;

/// The type that scalar functions compute a stored type in: float, double, int64_t or uint64_t.
template <class T>
using WorkingType = std::conditional_t<std::is_integral_v<T> && !std::is_same_v<T, uint64_t>, int64_t, ComputeType<T>>;

template <class T>
inline constexpr DType kDTypeOf = std::is_same_v<T, float>     ? DType::kFloat32
                                  : std::is_same_v<T, double>  ? DType::kFloat64
                                  : std::is_same_v<T, int64_t> ? DType::kInt64
                                                               : DType::kUInt64;

/// Calls `body(T{})` with the type that values of `dtype` accumulate in: double, int64_t or uint64_t.
template <class Body>
decltype(auto) visit_accumulator(DType dtype, Body&& body) {
  if (is_float(dtype)) return body(double{});
  if (dtype == DType::kUInt64) return body(uint64_t{});
  return body(int64_t{});
}

/// Calls `body(T{})` with a type that can copy the elements of `dtype`.
template <class Body>
void visit_storage(DType dtype, Body&& body) {
  if (dtype == DType::kString) return body(std::string{});
  switch (size_of(dtype)) {
    case 1: return body(uint8_t{});
    case 2: return body(uint16_t{});
    case 4: return body(uint32_t{});
    default: return body(uint64_t{});
  }
}

inline InputElements advance(InputElements elements, int64_t count) {
  return {elements.dtype, static_cast<const char*>(elements.data) + count * size_of(elements.dtype)};
}
inline OutputElements advance(OutputElements elements, int64_t count) {
  return {elements.dtype, static_cast<char*>(elements.data) + count * size_of(elements.dtype)};
}
inline InputElements input_at(const Tensor& x, int64_t start) {
  return advance(InputElements{x.dtype(), x.data()}, start);
}
inline OutputElements output_at(const Tensor& x, int64_t start) {
  return advance(OutputElements{x.dtype(), x.data()}, start);
}

/// `count` elements of `x`, from `start` on, converted.
template <class T>
std::vector<T> load_as(const Tensor& x, int64_t start, int64_t count) {
  std::vector<T> values(count);
  convert_elements(input_at(x, start), {kDTypeOf<T>, values.data()}, count);
  return values;
}
template <class T>
std::vector<T> load_as(const Tensor& x) {
  return load_as<T>(x, 0, x.element_count());
}

/// Rounds `values` into `x`, from `start` on.
template <class T>
void store_into(const Tensor& x, int64_t start, const std::vector<T>& values) {
  convert_elements({kDTypeOf<T>, values.data()}, output_at(x, start), std::ssize(values));
}

/// The product of the extents of the axes in [first, last).
inline int64_t extent_of_axes(const Shape& shape, int first, int last) {
  return element_count(std::span(shape).subspan(first, last - first));
}

/// Calls `body(begin, end)` over [0, count), on several threads if the work repays starting them.
template <class Body>
void for_pieces(int64_t count, int64_t operations_each, const Body& body) {
  constexpr int64_t kOperationsPerPiece = 1 << 18;
  const int64_t grain = std::max<int64_t>(1, kOperationsPerPiece / std::max<int64_t>(1, operations_each));
  if (count > grain) {
    parallel_for(count, grain, body);
  } else if (count > 0) {
    body(int64_t{0}, count);
  }
}

/// The type in which T's sums and products are defined for all values.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
T wrapping_add(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}
template <class T>
T wrapping_multiply(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}
template <class T>
bool is_not_a_number(const T& x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}
template <class T>
T min_or_nan(T a, T b) {
  return a < b || is_not_a_number(a) ? a : b;
}
template <class T>
T max_or_nan(T a, T b) {
  return a > b || is_not_a_number(a) ? a : b;
}

/// One step of any combiner but kArgMin and kArgMax. kMean only sums.
template <class T>
T combine(Combiner combiner, T so_far, T next) {
  switch (combiner) {
    case Combiner::kSum:
    case Combiner::kMean: return wrapping_add(so_far, next);
    case Combiner::kProduct: return wrapping_multiply(so_far, next);
    case Combiner::kMin: return min_or_nan(so_far, next);
    case Combiner::kMax: return max_or_nan(so_far, next);
    default: return next;
  }
}

/// What `combine` starts from, for values that are stored as `dtype` and accumulate in T.
template <class T>
T identity_of(Combiner combiner, DType dtype) {
  if (combiner != Combiner::kMin && combiner != Combiner::kMax) return combiner == Combiner::kProduct ? 1 : 0;
  const bool highest = combiner == Combiner::kMin;
  if constexpr (std::is_floating_point_v<T>) {
    return highest ? std::numeric_limits<T>::infinity() : -std::numeric_limits<T>::infinity();
  } else {
    if (dtype == DType::kBool) return highest ? 1 : 0;
    const bool is_signed = is_signed_integer(dtype);
    const uint64_t largest = ~uint64_t{0} >> (64 - bit_width(dtype) + (is_signed ? 1 : 0));
    return static_cast<T>(highest ? largest : is_signed ? ~largest : 0);
  }
}

}  // namespace camshaft
