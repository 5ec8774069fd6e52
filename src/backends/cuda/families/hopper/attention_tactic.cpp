// Attention on Hopper's tensor cores, for heads of up to 128 elements.
#include <algorithm>
#include <array>
#include <stdexcept>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/families/attention/attention.h"
#include "backends/cuda/families/family.h"
#include "backends/cuda/families/hopper/layout.h"
#include "backends/cuda/families/hopper/tensor_maps.h"
#include "base/rounding.h"
#include "base/text.h"
#include "passes/queries.h"

namespace camshaft::cuda {
namespace {

constexpr int64_t kLargestHead = 128;
constexpr int64_t kChunkColumns = 64;

struct Blocking {
  int warpgroups = 1;
  int occupancy = 1;
  int64_t keys = 0;
  int64_t stages = 0;
  bool is_one_tile = false;

  int64_t queries() const { return warpgroups * hopper::kInstructionRows; }
};

/// Warpgroups and occupancy, likeliest first.
constexpr Blocking kShapes[] = {{2, 1}, {1, 2}, {1, 3}, {3, 1}, {2, 2}, {4, 1}};

hopper::Threads threads_of(const Blocking& blocking) {
  return hopper::threads({}, {.warpgroups = blocking.warpgroups, .occupancy = blocking.occupancy});
}

int64_t element_bytes(const Node& node) { return static_cast<int64_t>(size_of(node.operand(0).dtype())); }

int64_t padded_size(const Node& node, int operand) {
  return round_up(node.operand(operand).dim(3).value(), kChunkColumns);
}

/// As Attention::Shared.
int64_t shared_bytes(const Node& node, const Blocking& blocking) {
  constexpr int64_t kBarrierBytes = 256;
  const int64_t query_stages = blocking.is_one_tile ? blocking.stages : std::min<int64_t>(blocking.stages, 2);
  const int64_t query_elements = query_stages * padded_size(node, 0) + padded_size(node, 2) + hopper::kPackColumns;
  const int64_t key_elements = blocking.stages * (padded_size(node, 1) + padded_size(node, 2));
  return (blocking.queries() * query_elements + blocking.keys * key_elements) * element_bytes(node) + kBarrierBytes;
}

/// The longest tile of keys whose scores, biases and results fit in a thread's registers.
int64_t most_keys(const Node& node, const Blocking& blocking, bool is_one_tile) {
  constexpr int64_t kWorkingRegisters = 32;
  const bool holds_biases = has_bias(node) && !has_spans(node);
  // With one tile, the results take the place of the biases and of half the scores.
  const int64_t results = !is_one_tile ? padded_size(node, 2) / 2 : holds_biases ? 0 : padded_size(node, 2) / 4;
  const int64_t spare = threads_of(blocking).consumer_registers - kWorkingRegisters - results;
  return std::min<int64_t>(spare * (holds_biases ? 1 : 2) / 32 * 32, threads_of(blocking).widest_instruction);
}

std::optional<Blocking> choose_blocking(const Node& node, Blocking blocking) {
  constexpr int64_t kUsefulStages = 4;
  constexpr int64_t kLongestRunningTile = 128;
  const Dim keys = node.operand(1).dim(1);
  blocking.is_one_tile = keys.is_constant() && keys.value() <= most_keys(node, blocking, true);
  blocking.keys = std::min(most_keys(node, blocking, false), kLongestRunningTile);
  if (blocking.keys < 32) return std::nullopt;
  if (keys.is_constant()) {
    const int64_t tiles = blocking.is_one_tile ? 1 : divide_up(keys.value(), blocking.keys);
    blocking.keys = round_up(divide_up(keys.value(), tiles), 32);
  }
  for (blocking.stages = kUsefulStages; blocking.stages > 0; --blocking.stages) {
    if (shared_bytes(node, blocking) <= hopper::shared_limit_bytes(blocking.occupancy)) return blocking;
  }
  return std::nullopt;
}

/// Under a causal mask, a head's first and last tile of queries have as many keys together as any other such pair.
bool pairs_tiles(const Node& node) { return has_spans(node) && unbroadcast(node.operand(4)).dim(2) != 1; }

std::string config_struct(const Node& node, const Blocking& blocking) {
  const bool takes_turns = blocking.occupancy == 1 && blocking.warpgroups < 4;
  const int64_t live_keys = blocking.is_one_tile ? round_up(node.operand(1).dim(1).value(), 8) : blocking.keys;
  return fmt::format(
      "struct Config {{\n  using Element = {};\n"
      "  static constexpr int kKeySize = {}, kValueSize = {}, kWarpgroups = {}, kRegisters = {};\n"
      "  static constexpr int kProducerRegisters = {}, kKeys = {}, kLiveKeys = {}, kStages = {}, kSharedBytes = {};\n"
      "  static constexpr bool kIsOneTile = {}, kHasBias = {}, kZeroMaskedRows = {}, kTakesTurns = {};\n"
      "  static constexpr bool kReleasesEarly = {}, kHasSpans = {}, kPairsTiles = {};\n}};",
      storage_type_name(node.operand(0).dtype()), node.operand(0).dim(3).value(), node.operand(2).dim(3).value(),
      blocking.warpgroups, threads_of(blocking).consumer_registers, threads_of(blocking).producer_registers,
      blocking.keys, live_keys, blocking.stages, shared_bytes(node, blocking), blocking.is_one_tile, has_bias(node),
      node.attributes().flag("zero_masked_rows"), takes_turns, blocking.occupancy > 1, has_spans(node),
      pairs_tiles(node));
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
      fmt::format("camshaft::cuda::hopper::attention<Config>(map_q, map_k, map_v, {{{}}}, float({:#.17g}), {});", sizes,
                  node.attributes().real("scale"), lambdas));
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
    return fmt::format("Hopper-attention {}x{}_o{}", blocking_.queries(), blocking_.keys, blocking_.occupancy);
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
  for (const Blocking& shape : kShapes) {
    const auto blocking = choose_blocking(node, shape);
    if (blocking && shape.warpgroups <= most_warpgroups) {
      tactics.push_back(std::make_unique<AttentionTactic>(group, target, *blocking));
    }
  }
}

bool supports(const Anchor& anchor) {
  return anchor.target.features().has_warpgroup_mma && is_unrounded_attention(anchor) &&
         provably_le(anchor.node->operand(0).dim(3), kLargestHead);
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
