// Recurrent layers whose weights fit in the card's registers. Larger ones are loops of products.
#include "ir/recurrent.h"

#include "backends/cuda/families/family.h"
#include "backends/cuda/tactics/generated_tactic.h"
#include "base/dtypes.h"
#include "base/rounding.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

/// Each thread then holds 128 of an LSTM's weights.
constexpr int64_t kMostUnits = 1024;
/// Beyond this, the registers of 16 warps do not fit one block.
constexpr int64_t kMostUnitsOfWideBlock = 512;
/// A step of more multiplications than this for each multiprocessor takes longer than the launches that it saves.
constexpr int64_t kMostStepWork = 1'000'000;
constexpr int64_t kMostUnitsOfBlock = 128;  ///< On tensor cores.
constexpr int64_t kMostRows = 8;
constexpr int64_t kWarpUnits = 8;  ///< On tensor cores.
constexpr int kClearingThreads = 256;

Recurrence layer_of(const Node& node) { return Recurrence::of(node, node.operands()); }

int64_t warps_for(int64_t hidden, const Target& target) {
  return divide_up(hidden, 8) > target.multiprocessors && hidden <= kMostUnitsOfWideBlock ? 16 : 8;
}

bool claims(const Anchor& anchor) {
  const Value weights = layer_of(*anchor.node).weights;
  const int64_t hidden = weights.dim(2).constant().value_or(0);
  const Dim step_work = weights.dim(1) * hidden * anchor.node->result().dim(1);
  return compute_type(weights.dtype()) == DType::kFloat32 && hidden > 0 && hidden <= kMostUnits &&
         divide_up(hidden, warps_for(hidden, anchor.target)) <= anchor.target.multiprocessors &&
         step_work.constant().value_or(0) <= kMostStepWork * anchor.target.multiprocessors;
}

/// The weights are read in runs of `width`.
std::vector<std::string> define_readers(KernelWriter& kernel, const Node& node, int width = 1) {
  std::vector<std::string> names{"read_weight", "read_projected", "read_bias", "read_state", "nullptr"};
  if (node.operand_count() == std::ssize(names)) names.back() = "read_length";
  for (int operand = 0; operand < node.operand_count(); ++operand) {
    Dims at;
    for (const Dim& extent : node.operand(operand).dims())
      at.push_back(Dim::index(fmt::format("i{}", at.size()), extent));
    Reader reader{.name = names[operand], .value = node.operand(operand), .indices = at, .coordinates = at};
    if (operand == 0) {
      const Dim run = reader.indices.back() = Dim::index("run", 2 * kMostUnits);
      reader.lanes = Lanes(width);
      reader.coordinates->back() = run * width + reader.lanes.index;
      reader.condition = less(run * width, reader.value.dim(-1));
    }
    kernel.define(reader);
  }
  return names;
}

std::string config_of(const Recurrence& layer, int64_t warps, std::string_view more) {
  return fmt::format(
      "struct Config {{\n  {}\n"
      "  static constexpr int kGates = {}, kHidden = {}, kDirections = {}, kWarps = {};\n"
      "  static constexpr bool kIsReversed = {}, kHasLengths = {};\n}};",
      more, gate_count(layer.cell), layer.weights.dim(2), layer.weights.dim(0), warps, layer.is_reversed,
      static_cast<bool>(layer.lengths));
}

/// The blocks that hold a layer's weights for the tensor cores, or 0 if no block or cluster can.
int64_t mma_team_blocks(const Recurrence& layer, const Target& target) {
  constexpr int64_t kMostUnitsOfCluster = 320;
  constexpr int64_t kMostClusterBlocks = 8;
  // With no more than this, a block's products take less time than an exchange between blocks.
  constexpr int64_t kQuickUnits = 64;
  const int64_t hidden = layer.weights.dim(2).constant().value_or(0);
  const Architecture features = target.features();
  if (!is_half(layer.weights.dtype()) || !features.has_async_mma || hidden == 0) return 0;
  if (hidden <= (features.has_warpgroup_mma ? kQuickUnits : kMostUnitsOfBlock)) return 1;
  if (!features.has_warpgroup_mma || hidden > kMostUnitsOfCluster) return 0;
  return std::min(divide_up(hidden, 4 * kWarpUnits), kMostClusterBlocks);
}

std::unique_ptr<Tactic> mma_tactic(const Request& request, int64_t blocks) {
  const Recurrence layer = layer_of(*request.group.anchor);
  const int64_t warps = divide_up(layer.weights.dim(2).value(), blocks * kWarpUnits);
  const int width = pack_width(layer.weights.dim(2), kPackElements);
  KernelWriter kernel(request.group, request.target, "recurrent_mma.cuh");
  kernel.declare(config_of(layer, warps,
                           fmt::format("using Element = {};\n  static constexpr int kBlocks = {}, kWidth = {};",
                                       storage_type_name(layer.weights.dtype()), blocks, width)));
  std::vector<std::string> readers = define_readers(kernel, *request.group.anchor, width);
  readers[1] = kernel.input_name(layer.projected);
  kernel.statement(fmt::format("recurrent::run_on_tensor_cores<Config>(out0, {}, {}, {});",
                               kernel.print(layer.projected.dim(0)), kernel.print(layer.state.dim(1)),
                               join(readers, ", ")));
  const auto threads = static_cast<int>(warps * 32);
  const std::string cluster = blocks > 1 ? fmt::format(" __cluster_dims__({}, 1, 1)", blocks) : "";
  return generated_tactic(fmt::format("{}-recurrent {}x{}", blocks > 1 ? "Hopper" : "mma", blocks, warps),
                          request.group,
                          {{.function = kernel.finish("recurrent_mma", launch_bounds(threads) + cluster),
                            .blocks_x = blocks * layer.weights.dim(0) * ceil_div(layer.state.dim(1), kMostRows),
                            .threads = threads}});
}

/// With `is_one_round`, it declines the batches that the card cannot take at once.
std::unique_ptr<Tactic> tactic_for(const Request& request, int64_t rows, bool is_one_round) {
  const Recurrence layer = layer_of(*request.group.anchor);
  const int64_t hidden = layer.weights.dim(2).value();
  const int64_t warps = warps_for(hidden, request.target);
  const int64_t team_blocks = divide_up(hidden, warps);
  const int64_t most_teams = request.target.multiprocessors / team_blocks;
  const Dim items = layer.weights.dim(0) * ceil_div(layer.state.dim(1), rows);
  const Dim condition = is_one_round ? less_equal(items, std::max(most_teams, layer.weights.dim(0).value())) : Dim(1);
  if (condition == 0) return nullptr;
  const Dim boxes = items * (2 * rows * hidden);

  KernelWriter clear(request.group, request.target, "recurrent.cuh");
  clear.statement(fmt::format("recurrent::clear_boxes(workspace, {});", clear.print(boxes)));
  KernelWriter kernel(request.group, request.target, "recurrent.cuh");
  kernel.declare(config_of(layer, warps, fmt::format("static constexpr int kRows = {};", rows)));
  const std::vector<std::string> readers = define_readers(kernel, *request.group.anchor);
  kernel.statement(fmt::format("recurrent::run<Config>(out0, {}, {}, workspace, {});",
                               kernel.print(layer.projected.dim(0)), kernel.print(layer.state.dim(1)),
                               join(readers, ", ")));
  const auto threads = static_cast<int>(warps * 32);
  const Grid clearing{.function = clear.finish("clear_boxes", launch_bounds(kClearingThreads)),
                      .blocks_x = ceil_div(boxes, kClearingThreads),
                      .threads = kClearingThreads};
  const Grid running{.function = kernel.finish("recurrent", launch_bounds(threads)),
                     .blocks_x = team_blocks,
                     .blocks_y = min(items, most_teams),
                     .threads = threads,
                     .condition = condition,
                     .is_cooperative = true};
  return generated_tactic(fmt::format("persistent {}x{}", rows, warps), request.group, {clearing, running},
                          boxes * static_cast<int64_t>(sizeof(uint64_t)));
}

/// A step is quickest with the fewest rows that keep the whole batch on the card at once.
void propose(const Request& request, Tactics& tactics) {
  const Recurrence layer = layer_of(*request.group.anchor);
  const int64_t blocks = mma_team_blocks(layer, request.target);
  if (blocks > 0) tactics.push_back(mma_tactic(request, blocks));
  if (blocks > 1 && layer.weights.dim(2).value() <= kMostUnitsOfBlock) tactics.push_back(mma_tactic(request, 1));
  for (int64_t rows = 1; rows <= kMostRows; rows *= 2) {
    std::unique_ptr<Tactic> tactic = tactic_for(request, rows, rows < kMostRows);
    if (!tactic) continue;
    tactics.push_back(std::move(tactic));
    if (!tactics.back()->has_conditions()) return;
  }
}

}  // namespace

extern const Family kRecurrentFamily{
    .name = "recurrent",
    .supports = [](const Anchor& anchor) { return anchor.is(Op::kRecurrent); },
    .claims = claims,
    .propose = propose,
    .computes_operand = [](const Anchor& /*anchor*/, int operand) { return operand >= 2; },
};

}  // namespace camshaft::cuda
