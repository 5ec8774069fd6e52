#include <algorithm>
#include <array>
#include <cstring>

#include "base/cast_number.h"
#include "base/dtypes.h"
#include "reference/elements.h"
#include "reference/scalar_functions.h"

namespace camshaft {
namespace {

template <class To, class From>
void convert_run(const From* from, To* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = cast_number<To>(from[i]);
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
