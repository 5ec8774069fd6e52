#include "backends/cuda/families/irregular/irregular.h"

#include "backends/cuda/families/family.h"
#include "base/check.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

using TacticMaker = std::unique_ptr<Tactic> (*)(const KernelGroup& group, const Target& target);

TacticMaker maker_for(Op op) {
  switch (op) {
    case Op::kScatter: return scatter_tactic;
    case Op::kPrefix: return prefix_tactic;
    case Op::kNonZero: return nonzero_tactic;
    case Op::kSort: return sort_tactic;
    case Op::kNms: return nms_tactic;
    default: return nullptr;
  }
}

void propose(const Request& request, Tactics& tactics) {
  if (request.group.anchor->op() == Op::kSort) {
    add_unique(tactics, selecting_sort_tactic(request.group, request.target));
    add_unique(tactics, radix_sort_tactic(request.group, request.target));
  }
  tactics.push_back(maker_for(request.group.anchor->op())(request.group, request.target));
}

}  // namespace

extern const Family kIrregularFamily{
    .name = "irregular",
    .supports = [](const Anchor& anchor) { return anchor.node != nullptr && maker_for(anchor.node->op()) != nullptr; },
    .propose = propose,
    .computes_operand = computes_any_operand,
};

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
