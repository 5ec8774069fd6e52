#include <algorithm>
#include <bit>
#include <limits>

#include "backends/cuda/families/irregular/irregular.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/rounding.h"
#include "base/text.h"
#include "ir/builder.h"
#include "passes/queries.h"

namespace camshaft::cuda {
namespace {

constexpr int64_t kMostTile = 2048;
constexpr int64_t kLeastTile = 256;
/// As in sort.cuh.
constexpr int64_t kSelectedItems = 16;
constexpr int64_t kMostSelectedTile = 1024 * kSelectedItems;
constexpr int64_t kLeastSelectedTile = 32 * kSelectedItems;
constexpr int64_t kMostSelected = 1024;
constexpr int64_t kFanIn = 4;
constexpr int kMergeThreads = 256;
/// As in radix_sort.cuh.
constexpr int kDigits = 256;
/// A shorter line takes at most three merges, which are faster than a radix sort's twelve kernels.
constexpr int64_t kLongestMerged = 64 * kMostTile;

/// The number of merges depends on the length, so this is no fixed list of grids.
struct SortCall : TacticCall {
  struct Grid {
    CUfunction function = nullptr;
    LaunchShape shape;
    int64_t span = 0;  ///< Or a radix sort's pass.
    int reads_second_half = 0;
  };

  explicit SortCall(KernelArguments shared_arguments) : arguments(std::move(shared_arguments)) {}

  size_t workspace_bytes() const override { return workspace; }
  void enqueue(Queue& queue, const Buffers& buffers) const override {
    for (Grid grid : grids) {
      arguments.launch(queue, grid.function, grid.shape, buffers, {&grid.span, &grid.reads_second_half});
    }
  }

  KernelArguments arguments;
  size_t workspace = 0;
  std::vector<Grid> grids;
};

/// Whether a threshold has put -infinity in place of some elements, which is then likely to be most of them.
bool is_masked(Value x) {
  while (moves_elements(x.op())) x = x.operand(0);
  return x.is_map(ScalarFunction::kSelect) && uniform_value(x.operand(2)) == -std::numeric_limits<double>::infinity();
}

/// Whether to select from a line before sorting. A short one must fill much of its tile, and lose most of its elements.
bool selection_pays(Value operand, int64_t length, int64_t kept, int64_t tile) {
  if (length > kMostTile) return kept <= kMostSelected || is_masked(operand);
  return length > tile / 4 && kept <= length / 4;
}

/// What the sorts have in common.
class LineTactic : public Tactic {
 protected:
  LineTactic(const KernelGroup& group, const Target& target) : group_(group), target_(target) {}

  static LaunchShape shape_of(int64_t blocks, int64_t threads) {
    return {.blocks_x = static_cast<unsigned>(blocks), .threads = static_cast<unsigned>(threads)};
  }

  int64_t entry_bytes() const { return 2 * std::max(key_bytes_, index_bytes(target_)); }

  /// `sorter` is "line" or "radix".
  std::shared_ptr<DeviceFunction> write(std::string_view sorter, std::string_view call, int threads) const {
    KernelWriter kernel(group_, target_, sorter == "radix" ? "radix_sort.cuh" : "sort.cuh");
    kernel.add_parameter("int64_t span");
    kernel.add_parameter("int reads_second_half");
    kernel.declare(
        fmt::format("struct Config {{\n  using Key = uint{}_t;\n  static constexpr bool kDescending = {};\n"
                    "  static constexpr int kTile = {};\n  static constexpr int kFanIn = {};\n}};",
                    8 * key_bytes_, group_.anchor->attributes().flag("descending"), tile_, kFanIn));
    define_flat_reader(kernel, "read", operand_);
    kernel.statement(fmt::format("{}_sorter<Config>({}, {}, out0, out1, workspace, read).{};", sorter,
                                 lines_.print(kernel), kernel.print(kept_), call));
    return kernel.finish("sort", launch_bounds(threads));
  }

  const KernelGroup& group_;
  Dims symbols_ = symbols_of(group_);
  const Target& target_;
  Value operand_ = group_.anchor->operand(0);
  Lines lines_{operand_, axis_of(*group_.anchor)};
  Dim kept_ = group_.anchor->result().dim(axis_of(*group_.anchor));
  int64_t key_bytes_ = size_of(operand_.dtype()) == 8 ? 8 : 4;
  int64_t tile_ = kMostTile;
};

class RadixSortTactic : public LineTactic {
 public:
  RadixSortTactic(const KernelGroup& group, const Target& target) : LineTactic(group, target) {
    for (const char* call : {"count_digits(span)", "sum_counts()", "move_entries(span)"})
      functions_.push_back(write("radix", call, kDigits));
  }

  std::string name() const override { return "radix sort"; }
  bool has_conditions() const override { return true; }
  DeviceFunctions functions() const override { return functions_; }

  std::unique_ptr<TacticCall> prepare(const Gpu& gpu, const Bindings& bindings, PlanCache& /*cache*/) const override {
    if (bindings.evaluate(kept_) <= kLongestMerged) return nullptr;
    const int64_t lines = bindings.evaluate(lines_.count);
    const int64_t length = bindings.evaluate(lines_.length);
    const int64_t tiles = divide_up(length, tile_);
    auto call = std::make_unique<SortCall>(KernelArguments(symbols_, bindings));
    for (int64_t pass = 0; pass < key_bytes_; ++pass) {
      for (size_t kernel = 0; kernel < functions_.size(); ++kernel)
        call->grids.push_back(
            {functions_[kernel]->load(gpu, 0), shape_of(lines * (kernel == 1 ? kDigits : tiles), kDigits), pass});
    }
    call->workspace = lines * (2 * length * entry_bytes() + kDigits * (tiles + 1) * index_bytes(target_));
    return call;
  }

 private:
  DeviceFunctions functions_;
};

class SortTactic : public LineTactic {
 public:
  SortTactic(const KernelGroup& group, const Target& target, bool selects)
      : LineTactic(group, target), selects_(selects) {
    const int64_t longest = lines_.length.bounds().max;
    tile_ =
        selects
            ? round_up(std::min(longest, kMostSelectedTile * 4 / key_bytes_), kLeastSelectedTile)
            : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::clamp(longest, kLeastTile, kMostTile))));
    sort_tiles_ = write("line", selects ? "select_tiles()" : "sort_tiles(span)", static_cast<int>(tile_threads()));
    if (longest > tile_) merge_runs_ = write("line", "merge_runs(span, reads_second_half)", kMergeThreads);
  }

  std::string name() const override { return selects_ ? "select" : "sort"; }
  bool has_conditions() const override { return selects_; }

  DeviceFunctions functions() const override {
    return merge_runs_ ? DeviceFunctions{sort_tiles_, merge_runs_} : DeviceFunctions{sort_tiles_};
  }

  std::unique_ptr<TacticCall> prepare(const Gpu& gpu, const Bindings& bindings, PlanCache& /*cache*/) const override {
    const int64_t lines = bindings.evaluate(lines_.count);
    const int64_t length = bindings.evaluate(lines_.length);
    const int64_t kept = bindings.evaluate(kept_);
    if (selects_ && !selection_pays(operand_, length, kept, tile_)) return nullptr;
    const auto entries = [&](int64_t span) {
      return lines * (length / span * std::min(kept, span) + std::min(kept, length % span));
    };

    auto call = std::make_unique<SortCall>(KernelArguments(symbols_, bindings));
    const auto piece =
        selects_ ? tile_ : std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length))), tile_);
    const int64_t tile_blocks = divide_up(lines * divide_up(length, piece), tile_ / piece);
    call->grids.push_back({sort_tiles_->load(gpu, 0), shape_of(tile_blocks, tile_threads()), piece});
    int half = 0;
    for (int64_t span = tile_; span < length; span *= kFanIn, half ^= 1) {
      const LaunchShape shape = shape_of(divide_up(entries(span), kMergeThreads), kMergeThreads);
      call->grids.push_back({merge_runs_->load(gpu, 0), shape, span, half});
    }
    const int64_t halves_used = std::min<int64_t>(std::ssize(call->grids) - 1, 2);
    call->workspace = halves_used * entries(tile_) * entry_bytes();
    return call;
  }

 private:
  int64_t tile_threads() const { return tile_ / (selects_ ? kSelectedItems : 2); }

  bool selects_;
  std::shared_ptr<DeviceFunction> sort_tiles_;
  std::shared_ptr<DeviceFunction> merge_runs_;  ///< Null if a line always fits a tile.
};

}  // namespace

std::unique_ptr<Tactic> sort_tactic(const KernelGroup& group, const Target& target) {
  return std::make_unique<SortTactic>(group, target, false);
}

std::unique_ptr<Tactic> radix_sort_tactic(const KernelGroup& group, const Target& target) {
  const Node& node = *group.anchor;
  if (provably_le(node.result().dim(axis_of(node)), kLongestMerged)) return nullptr;
  return std::make_unique<RadixSortTactic>(group, target);
}

std::unique_ptr<Tactic> selecting_sort_tactic(const KernelGroup& group, const Target& target) {
  const Node& node = *group.anchor;
  const int64_t longest = node.operand(0).dim(axis_of(node)).bounds().max;
  const int64_t least_kept = node.result().dim(axis_of(node)).bounds().min;
  if (!selection_pays(node.operand(0), longest, least_kept, kLeastSelectedTile)) return nullptr;
  return std::make_unique<SortTactic>(group, target, true);
}

}  // namespace camshaft::cuda
