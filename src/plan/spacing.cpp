#include "plan/spacing.h"

#include "plan/coordinates.h"
#include "plan/elemental.h"

namespace camshaft {
namespace {

/// What every spacing's distance is a function of.
const Dim& any_position() {
  // Never destroyed, since a background build may outlive the statics.
  static const auto* const position = new Dim(Dim::symbol("position"));
  return *position;
}

}  // namespace

Spacing::Spacing(const Dim& distance) {
  if (recombine_digits(distance) != any_position()) distance_ = distance;
}

Spacing Spacing::of_runs(const Dim& run, const Dim& stride) {
  return run == stride ? Spacing() : Spacing(any_position() / run * stride + any_position() % run);
}

Dim Spacing::distance_to(const Dim& position) const {
  return distance_ ? substitute(*distance_, any_position(), position) : position;
}

Spacing Spacing::of_part(const Dim& start, const Spacing& part) const {
  return is_dense() ? part : Spacing(distance_to(start + part.distance_to(any_position())) - distance_to(start));
}

std::optional<Dims> Spacing::strides_for(const Dims& dims) const {
  const Dims indices = indices_over(dims);
  Dim distance = distance_to(linearize(indices, dims));
  return take_strides(distance, indices);
}

bool Spacing::keeps_packs(int64_t width) const {
  const Dim lane = Dim::index("lane", width);
  const Dim start = distance_to(Dim::symbol("pack") * width + lane) - lane;
  return !mentions(start, lane) && provably_multiple_of(start, width);
}

void Spacing::collect_symbols(Dims& symbols) const {
  if (is_dense()) return;
  camshaft::collect_symbols(*distance_, symbols);
  std::erase(symbols, any_position());
}

}  // namespace camshaft
