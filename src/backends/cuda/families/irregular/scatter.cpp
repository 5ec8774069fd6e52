#include <algorithm>

#include "backends/cuda/families/irregular/irregular.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/dtypes.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

constexpr int kThreads = 256;

class ScatterWriter {
 public:
  ScatterWriter(const KernelGroup& group, const Target& target)
      : group_(group), target_(target), node_(*group.anchor), operand_(node_.operand(0)), updates_(node_.operand(1)) {
    const std::span<const Dim> dims = operand_.dims();
    const int axis = axis_of(node_);
    indexed_ = dims.subspan(axis, node_.operand_count() - 2);
    outer_ = product(dims.first(axis));
    inner_ = product(dims.subspan(axis + indexed_.size()));
    picks_ = node_.operand(2).element_count();
  }

  std::unique_ptr<Tactic> replacing() const {
    const Dim cells = product(indexed_);
    const int width = pack_width(inner_, full_width(operand_.dtype()));
    KernelWriter clear = start_kernel();
    KernelWriter elect = start_kernel();
    define_cell_of(elect);
    KernelWriter write = start_kernel();
    define_flat_reader(write, "operand", operand_, width);
    define_flat_reader(write, "updates", updates_, width);

    const std::string arguments = "shape, static_cast<Index*>(workspace)";
    std::vector<Grid> grids{
        finish(clear, fmt::format("clear_winners({});", arguments), cells),
        finish(elect, fmt::format("elect_winners({}, cell_of);", arguments), picks_),
        finish(write, fmt::format("write_winners<{}>({}, out0, operand, updates);", width, arguments),
               operand_.element_count() / width)};
    return generated_tactic("scatter", group_, std::move(grids), cells * index_bytes(target_));
  }

  std::unique_ptr<Tactic> distinct() const {
    const int width = pack_width(inner_, full_width(operand_.dtype()));
    const Dim packs = operand_.element_count() / width;
    KernelWriter copy = start_kernel();
    define_flat_reader(copy, "operand", operand_, width);
    Grid copying = finish(copy, fmt::format("start_totals<{}>({}, out0, operand);", width, copy.print(packs)), packs);
    Value source = operand_;
    while (source.op() == Op::kReshape && std::ranges::count(group_.inputs, source) == 0) source = source.operand(0);
    if (std::ranges::count(group_.inputs, source) > 0) copying.copied_input = slot_of(group_, source);

    KernelWriter write = start_kernel();
    define_cell_of(write);
    define_is_inside(write);
    define_flat_reader(write, "updates", updates_, width);
    const std::string call = fmt::format("write_updates<{}>(shape, out0, cell_of, is_inside, updates);", width);
    return generated_tactic("distinct scatter", group_,
                            {copying, finish(write, call, updates_.element_count() / width)});
  }

  /// Types of under 32 bits have no atomics, and a half type's sum must be rounded only once, so their totals are kept
  /// apart, as 32-bit numbers.
  std::unique_ptr<Tactic> combining(Combiner combiner) const {
    const DType dtype = operand_.dtype();
    const bool is_widened = size_of(dtype) < 4;
    const std::string totals =
        is_widened ? fmt::format("static_cast<{}*>(workspace)", is_half(dtype) ? "float" : "int") : "out0";
    const int width = pack_width(operand_.element_count(), 4);
    const Dim packs = operand_.element_count() / width;

    std::vector<Grid> grids;
    KernelWriter start = start_kernel();
    define_flat_reader(start, "operand", operand_, width);
    grids.push_back(
        finish(start, fmt::format("start_totals<{}>({}, {}, operand);", width, start.print(packs), totals), packs));

    KernelWriter update = start_kernel();
    define_cell_of(update);
    define_flat_reader(update, "updates", updates_);
    const std::string apply =
        fmt::format("apply_updates<{}>(shape, {}, cell_of, updates);", folding_reducer(combiner), totals);
    grids.push_back(finish(update, apply, updates_.element_count()));

    if (is_widened) {
      KernelWriter narrow = start_kernel();
      grids.push_back(
          finish(narrow, fmt::format("narrow_totals<{}>({}, out0, {});", width, narrow.print(packs), totals), packs));
    }
    return generated_tactic("atomic scatter", group_, std::move(grids), is_widened ? operand_.element_count() * 4 : 0);
  }

 private:
  KernelWriter start_kernel() const {
    KernelWriter kernel(group_, target_, "scatter.cuh");
    const auto print = [&](const Dim& dim) { return fmt::format("Index({})", kernel.print(dim)); };
    kernel.statement(fmt::format("const ScatterShape shape{{{}}};",
                                 join(Dims{outer_, product(indexed_), picks_, inner_}, ", ", print)));
    return kernel;
  }

  void define_cell_of(KernelWriter& kernel) const {
    const std::vector<const Node*> sites = fault_sites_of(group_);
    const auto site = std::ranges::find(sites, &node_) - sites.begin();
    std::string cell = "0";
    for (int axis = 0; axis < std::ssize(indexed_); ++axis) {
      define_flat_reader(kernel, fmt::format("index{}", axis), node_.operand(2 + axis));
      cell = fmt::format("({0}) * ({1}) + checked_index(index{2}(pick)[0], {1}, true, fault, {3})", cell,
                         kernel.print(indexed_[axis]), axis, site);
    }
    kernel.statement(fmt::format("const auto cell_of = [&](Index pick) {{ return Index({}); }};", cell));
  }

  void define_is_inside(KernelWriter& kernel) const {
    std::string condition = "true";
    for (int axis = 0; axis < std::ssize(indexed_); ++axis) {
      condition += fmt::format(" && is_in_range(index{}(pick)[0], {})", axis, kernel.print(indexed_[axis]));
    }
    kernel.statement(fmt::format("const auto is_inside = [&](Index pick) {{ return {}; }};", condition));
  }

  static Grid finish(KernelWriter& kernel, std::string_view call, const Dim& threads) {
    kernel.statement(call);
    return {.function = kernel.finish("scatter", launch_bounds(kThreads)),
            .blocks_x = ceil_div(threads, kThreads),
            .threads = kThreads};
  }

  const KernelGroup& group_;
  const Target& target_;
  const Node& node_;
  Value operand_;
  Value updates_;
  std::span<const Dim> indexed_;
  Dim outer_;
  Dim picks_;
  Dim inner_;
};

}  // namespace

std::unique_ptr<Tactic> scatter_tactic(const KernelGroup& group, const Target& target) {
  const ScatterWriter writer(group, target);
  const Combiner combiner = combiner_of(*group.anchor);
  if (combiner != Combiner::kReplace) return writer.combining(combiner);
  return group.anchor->attributes().find("distinct") != nullptr ? writer.distinct() : writer.replacing();
}

}  // namespace camshaft::cuda
