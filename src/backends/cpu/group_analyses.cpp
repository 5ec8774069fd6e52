#include "backends/cpu/group_analyses.h"

#include "plan/coordinates.h"

namespace camshaft::cpu {

const GroupAnalyses::Elements& GroupAnalyses::elements_of(Value value, const Dims& dims, Value argument) {
  for (const Elements& known : elements_) {
    if (known.value == value && known.argument == argument && known.dims == dims) return known;
  }
  ElementalProgram program(group_);
  if (argument) program.add_argument(argument);
  const Dims indices = indices_over(dims);
  const int result = dims == value.dims() ? program.element_at(value, indices)
                                          : program.element_at_position(value, linearize(indices, dims));
  return elements_.emplace_back(Elements{value, dims, argument, indices, std::move(program), result});
}

const std::optional<StridedView>& GroupAnalyses::view_of(Value value) {
  const auto known = views_.find(value);
  return known != views_.end() ? known->second : views_.emplace(value, strided_view(value, group_)).first->second;
}

}  // namespace camshaft::cpu
