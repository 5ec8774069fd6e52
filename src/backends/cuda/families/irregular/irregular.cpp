#include "backends/cuda/families/irregular/irregular.h"

#include "backends/cuda/tactics/tactics.h"
#include "base/check.h"
#include "base/text.h"

namespace camshaft::cuda {

void propose_irregular(const KernelGroup& group, const Target& target, Tactics& tactics) {
  switch (group.anchor->op()) {
    case Op::kScatter: return tactics.push_back(scatter_tactic(group, target));
    case Op::kPrefix: return tactics.push_back(prefix_tactic(group, target));
    case Op::kNonZero: return tactics.push_back(nonzero_tactic(group, target));
    case Op::kSort: return tactics.push_back(sort_tactic(group, target));
    case Op::kNms: return tactics.push_back(nms_tactic(group, target));
    default: fail_internal("the group's anchor is an irregular primitive");
  }
}

void define_flat_reader(KernelWriter& kernel, const std::string& name, Value value, int width) {
  if (value.element_count() == 0) {
    // It is never called, and there is no position to write its arithmetic in.
    kernel.statement(fmt::format("const auto {} = [](Index) {{ return Pack<{}, {}>{{}}; }};", name,
                                 register_type_name(value.dtype()), width));
    return;
  }
  const Dim pack = Dim::index("pack", value.element_count() / width);
  const Lanes lanes(width);
  kernel.define(
      {.name = name, .value = value, .indices = {pack}, .lanes = lanes, .position = pack * width + lanes.index});
}

std::string_view folding_reducer(Combiner combiner) {
  switch (combiner) {
    case Combiner::kSum: return "Sum";
    case Combiner::kProduct: return "Product";
    case Combiner::kMin: return "Min";
    case Combiner::kMax: return "Max";
    default: fail_internal("the combiner folds values");
  }
}

Lines::Lines(Value value, int axis)
    : length(value.dim(axis)), stride(product(std::span(value.dims()).subspan(axis + 1))) {
  count = product(std::span(value.dims()).first(axis)) * stride;
}

std::string Lines::print(const KernelWriter& kernel) const {
  return fmt::format("Lines{{Index({}), Index({}), Index({})}}", kernel.print(count), kernel.print(length),
                     kernel.print(stride));
}

}  // namespace camshaft::cuda
