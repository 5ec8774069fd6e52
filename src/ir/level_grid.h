#pragma once

#include <optional>
#include <string_view>

#include "ir/graph.h"

namespace camshaft {

/// The numbers that a quantize and its dequantize can give: `step` times each integer from `lowest` to `highest`.
struct LevelGrid {
  double step = 1;
  int64_t lowest = 0;
  int64_t highest = 0;

  static std::optional<LevelGrid> read(const Attributes& attributes, std::string_view name);
  void write(Attributes& attributes, std::string_view name) const;

  Value nearest(Value x) const;
};

}  // namespace camshaft
