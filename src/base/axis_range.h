#pragma once

#include <cstdint>
#include <vector>

namespace camshaft {

/// first, first + 1, ... up to but not including `end`.
inline std::vector<int64_t> axis_range(int first, int end) {
  std::vector<int64_t> axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

}  // namespace camshaft
