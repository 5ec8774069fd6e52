#include "ir/level_grid.h"

#include "ir/builder.h"

namespace camshaft {

std::optional<LevelGrid> LevelGrid::read(const Attributes& attributes, std::string_view name) {
  const std::string prefix(name);
  if (attributes.find(prefix + "_step") == nullptr) return std::nullopt;
  return LevelGrid{attributes.real(prefix + "_step"), attributes.integer(prefix + "_lowest"),
                   attributes.integer(prefix + "_highest")};
}

void LevelGrid::write(Attributes& attributes, std::string_view name) const {
  const std::string prefix(name);
  attributes.set(prefix + "_step", step);
  attributes.set(prefix + "_lowest", lowest);
  attributes.set(prefix + "_highest", highest);
}

Value LevelGrid::nearest(Value x) const {
  return clamp(round(x / step), static_cast<double>(lowest), static_cast<double>(highest)) * step;
}

}  // namespace camshaft
