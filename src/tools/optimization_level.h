#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace camshaft {

/// The BuildOptions::effort for one of TensorRT's builder optimization levels, which run from 0 to 5.
inline int effort_of_level(int64_t level) {
  constexpr std::array kEfforts = {0, 1, 1, 2, 3, 3};
  return kEfforts[std::clamp<int64_t>(level, 0, kEfforts.size() - 1)];
}

}  // namespace camshaft
