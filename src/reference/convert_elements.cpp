#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/dtypes.h"
#include "reference/elements.h"
#include "reference/scalar_functions.h"

namespace camshaft {
namespace {

/// Rounds to odd, so that rounding the float again to a half type gives the nearest value to `x`.
float narrow_for_half(double x) {
  const auto nearest = static_cast<float>(x);
  if (nearest == x || std::isnan(x)) return nearest;
  const uint32_t toward_zero = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(x) ? 1 : 0);
  return std::bit_cast<float>(toward_zero | 1);
}

/// C++ leaves out-of-range conversions undefined, so they saturate at 64 bits here.
template <class To, class From>
To truncate(From x) {
  if (std::isnan(x)) return 0;
  if constexpr (std::is_same_v<To, uint64_t>) {
    if (x >= From(0x1p63)) return x < From(0x1p64) ? static_cast<To>(x) : std::numeric_limits<To>::max();
  }
  if (x >= From(0x1p63)) return static_cast<To>(std::numeric_limits<int64_t>::max());
  return static_cast<To>(static_cast<int64_t>(std::max(x, From(-0x1p63))));
}

template <class To, class From>
To convert(From x) {
  if constexpr (std::is_class_v<From>) {
    return convert<To>(static_cast<float>(x));
  } else if constexpr (std::is_class_v<To>) {
    return To(std::is_same_v<From, float> ? static_cast<float>(x) : narrow_for_half(static_cast<double>(x)));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    return truncate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

template <class To, class From>
void convert_run(const From* from, To* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = convert<To>(from[i]);
}

template <class Working>
void store(const Working* from, OutputElements to, int64_t count) {
  visit_arithmetic(to.dtype, [&]<class To>(To) { convert_run(from, static_cast<To*>(to.data), count); });
}

/// Narrow types go through their working type, which is exact, and saves a loop for most pairs of types.
template <class From>
void convert_from(const From* from, OutputElements to, int64_t count) {
  using Working = WorkingType<From>;
  if constexpr (std::is_same_v<From, Working>) {
    store(from, to, count);
  } else {
    std::array<Working, kTileElements> tile;
    for (int64_t start = 0; start < count; start += kTileElements) {
      const int64_t length = std::min(kTileElements, count - start);
      convert_run(from + start, tile.data(), length);
      store(tile.data(), advance(to, start), length);
    }
  }
}

}  // namespace

void convert_elements(InputElements from, OutputElements to, int64_t count) {
  if (count == 0) return;
  if (from.dtype == to.dtype && from.dtype != DType::kString) {
    std::memmove(to.data, from.data, count * size_of(to.dtype));
    return;
  }
  visit_arithmetic(from.dtype, [&]<class From>(From) { convert_from(static_cast<const From*>(from.data), to, count); });
}

}  // namespace camshaft
