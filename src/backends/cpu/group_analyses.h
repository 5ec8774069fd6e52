#pragma once

#include <list>
#include <optional>

#include "plan/elemental.h"

namespace camshaft::cpu {

/// What holds for a group at every shape. Symbolic arithmetic is slow, so each answer is worked out once.
class GroupAnalyses {
 public:
  /// The code for an element of `value`, as if that had the shape `dims`. The kernel supplies `argument`, unless null.
  struct Elements {
    Value value;
    Dims dims;
    Value argument;
    Dims indices;  ///< One for each of `dims`.
    ElementalProgram program;
    int result = 0;
  };

  explicit GroupAnalyses(const KernelGroup& group) : group_(group) {}

  const Elements& elements_of(Value value, const Dims& dims, Value argument);
  /// As strided_view().
  const std::optional<StridedView>& view_of(Value value);

 private:
  const KernelGroup& group_;
  std::list<Elements> elements_;
  ValueMap<std::optional<StridedView>> views_;
};

}  // namespace camshaft::cpu
