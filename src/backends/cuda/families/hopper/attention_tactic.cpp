// Attention on Hopper's tensor cores, for heads of up to 256 elements.
#include <algorithm>
#include <array>
#include <stdexcept>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/families/attention/attention.h"
#include "backends/cuda/families/family.h"
#include "backends/cuda/families/hopper/layout.h"
#include "backends/cuda/families/hopper/tensor_maps.h"
#include "base/dtypes.h"
#include "base/rounding.h"
#include "base/text.h"
#include "passes/queries.h"

namespace camshaft::cuda {
namespace {

constexpr int64_t kLargestHead = 256;
constexpr int64_t kChunkColumns = 64;
constexpr int64_t kMostShortKeys = 256;

struct Blocking {
  int warpgroups = 1;
  int occupancy = 1;
  bool overlaps = false;
  int64_t keys = 128;  ///< In a tile. It is the most that is wanted, until choose_blocking().
  int64_t stages = 0;
  int64_t query_stages = 0;
  bool is_one_tile = false;

  int64_t queries() const { return warpgroups * hopper::kInstructionRows; }
};

/// Likeliest first.
constexpr Blocking kShortShapes[] = {{2, 1}, {1, 2}, {1, 3}, {3, 1}, {2, 2}, {4, 1}, {1, 1}};
constexpr Blocking kLongShapes[] = {{3, 1, true},      {2, 1, true}, {2, 1, true, 192}, {4, 1},
                                    {4, 1, false, 64}, {2, 1},       {1, 2, true},      {1, 1, true}};

hopper::Threads threads_of(const Blocking& blocking) {
  return hopper::threads({}, {.warpgroups = blocking.warpgroups, .occupancy = blocking.occupancy});
}

int64_t element_bytes(const Node& node) { return static_cast<int64_t>(size_of(node.operand(0).dtype())); }

int64_t padded_size(const Node& node, int operand) {
  return round_up(node.operand(operand).dim(3).value(), kChunkColumns);
}

int64_t result_columns(const Node& node) {
  constexpr int64_t kWidths[] = {64, 72, 80, 96, 128, 160, 192, 256};
  return *std::ranges::lower_bound(kWidths, node.operand(2).dim(3).value());
}

/// As Attention::Shared.
int64_t shared_bytes(const Node& node, const Blocking& blocking) {
  constexpr int64_t kBarrierBytes = 256;
  const int64_t value_size = node.operand(2).dim(3).value();
  const int64_t staged = (value_size <= 128 ? value_size / 16 * 16 : 64) + hopper::kPackColumns;
  const int64_t query_elements = blocking.query_stages * padded_size(node, 0) + staged;
  const int64_t key_elements = blocking.stages * (padded_size(node, 1) + padded_size(node, 2));
  return (blocking.queries() * query_elements + blocking.keys * key_elements) * element_bytes(node) + kBarrierBytes;
}

bool holds_biases(const Node& node) { return has_bias(node) && !has_spans(node); }

/// The longest tile of keys whose scores, biases, weights and results fit in a thread's registers.
int64_t most_keys(const Node& node, const Blocking& blocking, bool is_one_tile) {
  constexpr int64_t kWorkingRegisters = 32;
  // With one tile, the results take the place of the biases and of half the scores.
  const int64_t results = !is_one_tile ? result_columns(node) / 2 : holds_biases(node) ? 0 : result_columns(node) / 4;
  const hopper::Threads threads = threads_of(blocking);
  const int64_t spare = threads.consumer_registers - kWorkingRegisters - results;
  const int64_t registers_for_four_keys = holds_biases(node) ? 4 : blocking.overlaps ? 3 : 2;
  return std::min<int64_t>(spare * 4 / registers_for_four_keys / 32 * 32, threads.widest_instruction);
}

std::optional<Blocking> choose_blocking(const Node& node, Blocking blocking) {
  constexpr int64_t kUsefulStages = 4;
  if (result_columns(node) > threads_of(blocking).widest_instruction) return std::nullopt;
  const Dim keys = node.operand(1).dim(1);
  blocking.is_one_tile = !blocking.overlaps && keys.is_constant() && keys.value() <= most_keys(node, blocking, true);
  // One tile's keys must load while the values of the tile before are in use.
  const int64_t least_stages = blocking.overlaps ? 2 : 1;
  for (int64_t most = std::min(most_keys(node, blocking, false), blocking.keys); most >= 32; most -= 32) {
    blocking.keys = most;
    if (keys.is_constant())
      blocking.keys = round_up(divide_up(keys.value(), blocking.is_one_tile ? 1 : divide_up(keys.value(), most)), 32);
    for (blocking.stages = kUsefulStages; blocking.stages >= least_stages; --blocking.stages) {
      const int64_t fewest = blocking.stages > 2 ? 2 : 1;
      blocking.query_stages = blocking.is_one_tile ? blocking.stages : std::min<int64_t>(blocking.stages, 2);
      for (; blocking.query_stages >= fewest; --blocking.query_stages) {
        if (shared_bytes(node, blocking) <= hopper::shared_limit_bytes(blocking.occupancy)) return blocking;
      }
    }
    blocking.is_one_tile = false;
  }
  return std::nullopt;
}

std::string config_struct(const Node& node, const Blocking& blocking) {
  const bool takes_turns = blocking.occupancy == 1 && blocking.warpgroups < 4 && blocking.warpgroups > 1;
  const bool spans_vary = has_band(node) || (has_spans(node) && unbroadcast(node.operand(4)).dim(2) != 1);
  const int64_t live_keys = blocking.is_one_tile ? round_up(node.operand(1).dim(1).value(), 8) : blocking.keys;
  return fmt::format(
      "struct Config {{\n  using Element = {};\n{}"
      "  static constexpr int kKeySize = {}, kValueSize = {}, kResultColumns = {}, kWarpgroups = {}, kRegisters = {};\n"
      "  static constexpr int kProducerRegisters = {}, kKeys = {}, kLiveKeys = {}, kStages = {}, kQueryStages = {};\n"
      "  static constexpr int kSharedBytes = {};\n"
      "  static constexpr bool kIsOneTile = {}, kTakesTurns = {}, kReleasesEarly = {}, kOverlaps = {};\n"
      "  static constexpr bool kSpansVary = {};\n}};",
      storage_type_name(node.operand(0).dtype()), score_config(node), node.operand(0).dim(3).value(),
      node.operand(2).dim(3).value(), result_columns(node), blocking.warpgroups,
      threads_of(blocking).consumer_registers, threads_of(blocking).producer_registers, blocking.keys, live_keys,
      blocking.stages, blocking.query_stages, shared_bytes(node, blocking), blocking.is_one_tile, takes_turns,
      blocking.occupancy > 1, blocking.overlaps, spans_vary);
}

std::shared_ptr<DeviceFunction> write_kernel(const KernelGroup& group, const Target& target, const Blocking& blocking) {
  const Node& node = *group.anchor;
  const Value q = node.operand(0);
  const Value v = node.operand(2);
  KernelWriter kernel(group, target, "hopper_attention.cuh");
  kernel.declare(config_struct(node, blocking));
  for (const char* name : {"q", "k", "v"}) {
    kernel.add_parameter(fmt::format("const __grid_constant__ camshaft::cuda::hopper::TensorMap map_{}", name));
  }
  const std::string lambdas = define_mask_readers(kernel, node) + ", fetch, finish";
  define_attention_epilogue(kernel, node, kPackElements);
  const std::string sizes = join(Dims{q.dim(0), q.dim(1), v.dim(1), q.dim(2), q.dim(2) / v.dim(2)}, ", ",
                                 [&](const Dim& dim) { return "uint32_t(" + kernel.print(dim) + ")"; });
  kernel.statement(
      fmt::format("camshaft::cuda::hopper::attention<Config>(sweep, map_q, map_k, map_v, {{{}}}, float({:#.17g}), {});",
                  sizes, kernel_scale(node), lambdas));
  return kernel.finish("hopper_attention",
                       fmt::format("__launch_bounds__({}, {})", threads_of(blocking).count, blocking.occupancy));
}

struct Operand {
  int slot = 0;
  int64_t offset_bytes = 0;
  hopper::Heads heads;
};

struct AttentionCall : TacticCall {
  explicit AttentionCall(KernelArguments shared_arguments) : arguments(std::move(shared_arguments)) {}

  void enqueue(Queue& queue, const Buffers& buffers) const override {
    const hopper::Device device{.encode_tiled = driver().cuTensorMapEncodeTiled};
    std::array<hopper::TensorMap, 3> maps;
    try {
      std::ranges::transform(operands, maps.begin(), [&](const Operand& operand) {
        return hopper::map_heads(device, operand.heads, buffers.inputs[operand.slot] + operand.offset_bytes);
      });
    } catch (const std::runtime_error& refusal) {
      throw Error(refusal.what());
    }
    arguments.launch(queue, function, shape, buffers, {maps.data(), &maps[1], &maps[2]});
  }

  KernelArguments arguments;
  std::array<Operand, 3> operands;
  CUfunction function = nullptr;
  LaunchShape shape;
};

class AttentionTactic : public Tactic {
 public:
  AttentionTactic(const KernelGroup& group, const Target& target, const Blocking& blocking)
      : group_(group), blocking_(blocking), function_(write_kernel(group, target, blocking)) {
    for (int number = 0; number < 3; ++number)
      views_.push_back(strided_view(group.anchor->operand(number), group).value());
  }

  std::string name() const override {
    return fmt::format("Hopper-attention {}x{}_o{}{}", blocking_.queries(), blocking_.keys, blocking_.occupancy,
                       blocking_.overlaps ? "_overlapped" : "");
  }
  DeviceFunctions functions() const override { return {function_}; }

  std::unique_ptr<TacticCall> prepare(const Gpu& gpu, const Bindings& bindings, PlanCache& /*cache*/) const override {
    auto call = std::make_unique<AttentionCall>(KernelArguments(symbols_, bindings));
    for (int number = 0; number < 3; ++number) {
      const Value operand = group_.anchor->operand(number);
      const StridedView& view = views_[number];
      const hopper::Heads heads{bindings.evaluate(operand.dims()), bindings.evaluate(view.strides),
                                number == 0 ? blocking_.queries() : blocking_.keys, element_bytes(*group_.anchor)};
      if (std::ranges::min(heads.sizes) < 1 || std::ranges::min(heads.strides) < 0) return nullptr;
      call->operands[number] = {slot_of(group_, view.base),
                                bindings.evaluate(view.offset) * element_bytes(*group_.anchor), heads};
    }
    const Ints& q = call->operands[0].heads.sizes;
    const int64_t items = q[0] * q[2] * divide_up(q[1], blocking_.queries());
    const int64_t places = int64_t{gpu.target().multiprocessors} * blocking_.occupancy;
    call->shape = {.blocks_x = static_cast<unsigned>(std::min(items, places)),
                   .threads = static_cast<unsigned>(threads_of(blocking_).count),
                   .shared_bytes = static_cast<unsigned>(shared_bytes(*group_.anchor, blocking_))};
    call->shape.can_go_back = true;
    call->function = function_->load(gpu, call->shape.shared_bytes);
    return call;
  }

 private:
  const KernelGroup& group_;
  Dims symbols_ = symbols_of(group_);
  std::vector<StridedView> views_;  ///< Of the queries, keys and values.
  Blocking blocking_;
  std::shared_ptr<DeviceFunction> function_;
};

void propose(const Request& request, Tactics& tactics) {
  const KernelGroup& group = request.group;
  const Target& target = request.target;
  const Node& node = *group.anchor;
  const Value q = node.operand(0);
  if (target.wide_indices || node.result().dtype() != q.dtype() || provably_le(node.operand(1).dim(1), 0)) return;
  const int64_t query_tiles = divide_up(typical_value(q.dim(1)), hopper::kInstructionRows);
  const bool fills_gpu = typical_value(q.dim(0) * q.dim(2)) * query_tiles > target.multiprocessors;
  const int64_t most_warpgroups = fills_gpu ? query_tiles : 1;
  const bool is_long = !provably_le(node.operand(1).dim(1), kMostShortKeys) && !holds_biases(node);
  for (const Blocking& shape : is_long ? std::span<const Blocking>(kLongShapes) : kShortShapes) {
    const auto blocking = choose_blocking(node, shape);
    // Many warpgroups leave a large head so few registers that its tiles are too short.
    const bool is_starved = is_long && blocking && blocking->keys < (shape.warpgroups == 3 ? 96 : 64);
    if (blocking && !is_starved && shape.warpgroups <= most_warpgroups)
      add_unique(tactics, std::make_unique<AttentionTactic>(group, target, *blocking));
  }
}

bool supports(const Anchor& anchor) {
  return anchor.target.features().has_warpgroup_mma && is_unrounded_attention(anchor) &&
         is_half(anchor.node->operand(0).dtype()) &&
         provably_le(max(anchor.node->operand(0).dim(3), anchor.node->operand(2).dim(3)), kLargestHead);
}

}  // namespace

extern const Family kHopperAttentionFamily{
    .name = "Hopper-attention",
    .supports = supports,
    .propose = propose,
    .computes_operand = computes_bias,
    .reads_strided = reads_heads,
    .takes_epilogue = true,
};

}  // namespace camshaft::cuda
