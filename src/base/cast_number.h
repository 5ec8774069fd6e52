// What ONNX's Cast makes of one number.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace camshaft {

/// Rounds to odd, so that rounding the float again to a half type gives the nearest value to `x`.
inline float narrow_for_half(double x) {
  const auto nearest = static_cast<float>(x);
  if (nearest == x || std::isnan(x)) return nearest;
  const uint32_t toward_zero = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(x) ? 1 : 0);
  return std::bit_cast<float>(toward_zero | 1);
}

/// C++ leaves out-of-range conversions undefined, so they saturate at 64 bits here.
template <class To, class From>
To truncate_to(From x) {
  if (std::isnan(x)) return 0;
  if constexpr (std::is_same_v<To, uint64_t>) {
    if (x >= From(0x1p63)) return x < From(0x1p64) ? static_cast<To>(x) : std::numeric_limits<To>::max();
  }
  if (x >= From(0x1p63)) return static_cast<To>(std::numeric_limits<int64_t>::max());
  return static_cast<To>(static_cast<int64_t>(std::max(x, From(-0x1p63))));
}

/// Between bool, integer and float types. Integers wrap, and so do floats within int64's range.
template <class To, class From>
To cast_number(From x) {
  if constexpr (std::is_class_v<From>) {
    return cast_number<To>(static_cast<float>(x));
  } else if constexpr (std::is_class_v<To>) {
    return To(std::is_same_v<From, float> ? static_cast<float>(x) : narrow_for_half(static_cast<double>(x)));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    return truncate_to<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace camshaft
