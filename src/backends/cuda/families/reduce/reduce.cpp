// Reduce and moments. A reduction with too few results to fill the GPU is shared among blocks, whose states a second
// kernel merges.
#include <algorithm>
#include <bit>

#include "backends/cuda/families/family.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/dtypes.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

constexpr int kThreads = 256;
/// Trailing reduced axes up to this long, such as a group's channels, are too short to read along. The first kernel
/// keeps them as columns.
constexpr int64_t kLongestTail = 64;

struct BlockShape {
  int items = 1;
  int slices = 1;
  int width = 1;
  bool lanes_are_columns = false;
};

class Reduction {
 public:
  Reduction(const KernelGroup& group, const Target& target)
      : group_(group), target_(target), node_(*group.anchor), x_(node_.operand(0)), is_stepped_(x_.rank()) {
    for (const int64_t axis : node_.attributes().ints("axes")) is_stepped_[axis] = true;
    keep_short_tail();
    for (int axis = 0; axis < x_.rank(); ++axis) (is_stepped_[axis] ? stepped_ : kept_).push_back(x_.dim(axis));
    for (int axis = x_.rank() - 1; axis >= 0 && (!is_stepped_[axis] || x_.dim(axis) == 1); --axis)
      contiguous_columns_ *= x_.dim(axis);
  }

  /// `blocks_per_multiprocessor` is what sharing the steps among blocks aims at.
  std::unique_ptr<Tactic> tactic(int blocks_per_multiprocessor) const {
    const BlockShape shape = contiguous_columns_ == 1
                                 ? row_shape(product(stepped_), pack_width(product(stepped_), widest()))
                                 : column_shape();
    const Dim columns = product(kept_);
    const Dim items = shape.lanes_are_columns ? columns / shape.width : columns;
    const Dim steps = shape.lanes_are_columns ? product(stepped_) : product(stepped_) / shape.width;
    const Dim blocks = ceil_div(items, shape.items);
    Dim shares = clamp(Dim(int64_t{target_.multiprocessors} * blocks_per_multiprocessor) / max(blocks, 1), 1,
                       max(steps / (shape.slices * 8), 1));
    if (shares.is_constant() && shares.value() <= 2 && tail_ == 1) shares = 1;
    const Dim is_merged = tail_ == 1 ? less(1, shares) : 1;

    KernelWriter kernel = begin(shape);
    kernel.define(reader(shape, items, steps));
    const std::string to_workspace = fmt::format(
        "static_cast<State*>(workspace)[Index(blockIdx.y) * ({}) + column] = state;", kernel.print(columns));
    if (is_merged != 1) define_conclude(kernel);
    kernel.statement(fmt::format("reduce<Config, Reducer>({}, {}, read, [&](Index column, State state) {{ {} }});",
                                 kernel.print(items), kernel.print(steps),
                                 is_merged == 1 ? to_workspace
                                 : is_merged == 0
                                     ? "conclude(column, state);"
                                     : "if (gridDim.y == 1) return conclude(column, state); " + to_workspace));
    const int threads = shape.items * shape.slices;
    std::vector<Grid> grids{{kernel.finish("reduce", launch_bounds(threads)), blocks, shares, threads}};
    if (is_merged != 0) grids.push_back(merging_grid(shares, is_merged));
    return generated_tactic(fmt::format("reduce {}x{}x{} in {}", shape.items, shape.slices, shape.width,
                                        shares.is_constant() ? to_string(shares) : "shares"),
                            group_, std::move(grids), is_merged * shares * columns * state_bytes());
  }

 private:
  void keep_short_tail() {
    int axis = x_.rank();
    Dim tail = 1;
    while (axis > 0 && (is_stepped_[axis - 1] || x_.dim(axis - 1) == 1)) tail *= x_.dim(--axis);
    Dim others = 1;
    for (int earlier = 0; earlier < axis; ++earlier) others *= is_stepped_[earlier] ? x_.dim(earlier) : 1;
    if (!tail.is_constant() || tail.value() < 1 || tail.value() > kLongestTail || typical_value(others) < 32) return;
    tail_ = tail.value();
    std::fill(is_stepped_.begin() + axis, is_stepped_.end(), false);
  }

  DType accumulator() const { return compute_type(x_.dtype()); }
  int64_t state_bytes() const {
    const auto bytes = static_cast<int64_t>(size_of(accumulator()));
    if (node_.op() == Op::kMoments) return 4 * bytes;
    return combiner_of(node_) == Combiner::kArgMin || combiner_of(node_) == Combiner::kArgMax ? 16 : bytes;
  }

  int widest() const {
    int width = full_width(x_.dtype());
    for (const Value input : group_.inputs) width = std::max(width, is_half(input.dtype()) ? 8 : 1);
    return state_bytes() > 16 ? 2 : width;  // A block's states must fit in shared memory.
  }

  static BlockShape row_shape(const Dim& length, int width) {
    const auto slices =
        static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(typical_value(length) / width / 4, 1, kThreads)));
    return {.items = kThreads / slices, .slices = slices, .width = width};
  }

  BlockShape column_shape() const {
    const int width = pack_width(contiguous_columns_, widest());
    const int64_t packs = typical_value(contiguous_columns_ / width);
    const int64_t useful_slices = std::max<int64_t>(typical_value(product(stepped_)) / 4, 1);
    // A warp should read whole cache lines, and a block should not straddle two runs of columns.
    const int64_t wanted =
        std::max<int64_t>(128 / (width * static_cast<int64_t>(size_of(x_.dtype()))), kThreads / useful_slices);
    int64_t items = std::min<int64_t>(wanted, kThreads);
    for (int64_t divisor = std::min<int64_t>({packs, 2 * items, kThreads}); 2 * divisor >= std::min(items, packs);
         --divisor) {
      if (packs % divisor != 0 || useful_slices * divisor * 2 < kThreads) continue;
      items = divisor;
      break;
    }
    return {.items = static_cast<int>(items),
            .slices = static_cast<int>(kThreads / items),
            .width = width,
            .lanes_are_columns = true};
  }

  KernelWriter begin(const BlockShape& shape) const {
    constexpr std::string_view kReducers[] = {"", "Sum", "Product", "Min", "Max", "Mean", "ArgMin", "ArgMax"};
    KernelWriter kernel(group_, target_, "reduce.cuh");
    kernel.declare(
        fmt::format("struct Config {{ static constexpr int kItems = {}, kSlices = {}, kWidth = {}; static constexpr "
                    "bool kLanesAreColumns = {}; }};",
                    shape.items, shape.slices, shape.width, shape.lanes_are_columns));
    kernel.declare(fmt::format("using Reducer = {}<{}>;\nusing State = Reducer::State;",
                               node_.op() == Op::kMoments ? "Moments" : kReducers[static_cast<int>(combiner_of(node_))],
                               register_type_name(accumulator())));
    return kernel;
  }

  Reader reader(const BlockShape& shape, const Dim& items, const Dim& steps) const {
    const Dim item = Dim::index("item", items);
    const Dim step = Dim::index("step", steps);
    const Lanes lanes(shape.width);
    const Dims kept = delinearize(shape.lanes_are_columns ? item * shape.width + lanes.index : item, kept_);
    const Dims stepped = delinearize(shape.lanes_are_columns ? step : step * shape.width + lanes.index, stepped_);
    Dims coordinates;
    auto next_kept = kept.begin();
    auto next_stepped = stepped.begin();
    for (const bool is_stepped : is_stepped_) coordinates.push_back(is_stepped ? *next_stepped++ : *next_kept++);
    return {.name = "read", .value = x_, .indices = {item, step}, .lanes = lanes, .coordinates = coordinates};
  }

  /// Defines conclude(column, state), which stores one element of each result.
  void define_conclude(KernelWriter& kernel) const {
    if (node_.op() == Op::kMoments) {
      kernel.statement(
          fmt::format("const auto conclude = [&](Index column, State state) {{\n"
                      "    store(out0 + column, splat<1>(Reducer::mean(state)));\n"
                      "    store(out1 + column, splat<1>(rsqrt(Reducer::variance(state) + {}({:#.17g}))));\n  }};",
                      register_type_name(accumulator()), node_.attributes().real("epsilon")));
      return;
    }
    const Dim column = Dim::index("column", node_.result().element_count());
    kernel.define_epilogue({column}, Lanes(), column);
    kernel.statement(
        fmt::format("const auto conclude = [&](Index column, State state) {{ finish(column, "
                    "splat<1>(Reducer::result(state, {})), fetch(column)); }};",
                    kernel.print(product(stepped_) * tail_)));
  }

  Grid merging_grid(const Dim& shares, const Dim& is_merged) const {
    const Dim results = node_.result().element_count();
    const BlockShape shape = row_shape(shares * tail_, 1);
    KernelWriter kernel = begin(shape);
    define_conclude(kernel);
    kernel.statement(
        fmt::format("const auto read = [&](Index item, Index step) {{\n"
                    "    return splat<1>(static_cast<const State*>(workspace)[(step / {0} * ({1}) + item) * {0} + step "
                    "% {0}]);\n  }};",
                    tail_, kernel.print(results)));
    kernel.statement(fmt::format("reduce<Config, Merging<Reducer>>({}, {}, read, conclude);", kernel.print(results),
                                 kernel.print(shares * tail_)));
    return {.function = kernel.finish("merge", launch_bounds(kThreads)),
            .blocks_x = is_merged * ceil_div(results, shape.items),
            .threads = kThreads};
  }

  const KernelGroup& group_;
  const Target& target_;
  const Node& node_;
  Value x_;
  std::vector<bool> is_stepped_;  ///< For each axis, whether the first kernel reduces it.
  Dims kept_;
  Dims stepped_;
  int64_t tail_ = 1;
  Dim contiguous_columns_ = 1;
};

void propose(const Request& request, Tactics& tactics) {
  const Reduction reduction(request.group, request.target);
  for (const int blocks_per_multiprocessor : {3, 1, 6})
    add_unique(tactics, reduction.tactic(blocks_per_multiprocessor));
}

}  // namespace

extern const Family kReduceFamily{
    .name = "reduce",
    .supports = [](const Anchor& anchor) { return anchor.is(Op::kReduce) || anchor.is(Op::kMoments); },
    .claims = [](const Anchor& anchor) { return anchor.is(Op::kMoments); },
    .propose = propose,
    .computes_operand = computes_any_operand,
    .takes_epilogue = true,
};

}  // namespace camshaft::cuda
