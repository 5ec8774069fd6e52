// Attention on cuDNN, which recognizes the graph of its definition and compiles a fused kernel for it.
#include <algorithm>
#include <limits>

#include "backends/cuda/families/attention/attention.h"
#include "backends/cuda/families/cudnn/cudnn_plan.h"
#include "backends/cuda/tactics/parts.h"
#include "base/dtypes.h"
#include "base/text.h"
#include "ir/composites.h"

namespace camshaft::cuda {
namespace {

using cudnn::Descriptor;

enum Uid : int64_t { kQueries = 1, kKeys, kValues, kResult, kScale, kFill, kFirstVirtual };

/// As [batch, heads, rows, columns].
struct Matrices {
  Ints shape;
  Ints strides;
};

class AttentionGraph {
 public:
  AttentionGraph(const std::vector<Matrices>& operands, DType dtype, bool is_causal)
      : scores_{operands[0].shape[0], operands[0].shape[1], operands[0].shape[2], operands[1].shape[3]},
        rows_{scores_[0], scores_[1], scores_[2], 1} {
    const cudnnDataType_t type = cudnn::library_type(dtype);
    const auto operand = [&](Uid uid) {
      return cudnn::tensor(uid, type, operands[uid - kQueries].shape, operands[uid - kQueries].strides).finalize();
    };
    Descriptor scores = inner(scores_);
    multiply(operand(kQueries), operand(kKeys), scores);
    scores = map(CUDNN_POINTWISE_MUL, {scores, number(kScale)}, inner(scores_));
    if (is_causal) scores = causal(scores);
    const Descriptor largest = reduce(CUDNN_REDUCE_TENSOR_MAX, scores);
    const Descriptor shifted = map(CUDNN_POINTWISE_SUB, {scores, largest}, inner(scores_));
    const Descriptor powers = map(CUDNN_POINTWISE_EXP, {shifted}, inner(scores_));
    const Descriptor total = reduce(CUDNN_REDUCE_TENSOR_ADD, powers);
    // Nothing reads the log-sum-exp, but cuDNN's pattern has it.
    map(CUDNN_POINTWISE_ADD, {largest, map(CUDNN_POINTWISE_LOG, {total}, inner(rows_))}, inner(rows_));
    const Descriptor weights = map(CUDNN_POINTWISE_DIV, {powers, total}, inner(scores_, type));
    multiply(weights, operand(kValues), operand(kResult));
  }

  const std::vector<Descriptor>& operations() const { return operations_; }

 private:
  Descriptor inner(const Ints& shape, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return cudnn::tensor(next_uid_++, type, shape, strides_of(shape))
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true)
        .finalize();
  }

  static Descriptor number(Uid uid) {
    return cudnn::tensor(uid, CUDNN_DATA_FLOAT, Ints(4, 1), Ints(4, 1))
        .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true)
        .finalize();
  }

  void multiply(const Descriptor& a, const Descriptor& b, const Descriptor& product) {
    operations_.push_back(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                              .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a)
                              .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b)
                              .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, product)
                              .set(CUDNN_ATTR_OPERATION_MATMUL_DESC,
                                   Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                                       .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                                       .finalize())
                              .finalize());
  }

  Descriptor map(const Descriptor& function, const std::vector<Descriptor>& operands, const Descriptor& result) {
    operations_.push_back(cudnn::pointwise_operation(function, operands, result));
    return result;
  }

  Descriptor map(cudnnPointwiseMode_t mode, const std::vector<Descriptor>& operands, const Descriptor& result) {
    return map(cudnn::pointwise(mode).finalize(), operands, result);
  }

  Descriptor reduce(cudnnReduceTensorOp_t how, const Descriptor& x) {
    Descriptor result = inner(rows_);
    operations_.push_back(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                              .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x)
                              .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result)
                              .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC,
                                   Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                                       .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, how)
                                       .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                                       .finalize())
                              .finalize());
    return result;
  }

  Descriptor causal(const Descriptor& scores) {
    const auto positions = [&](int64_t axis) {
      return map(
          cudnn::pointwise(CUDNN_POINTWISE_GEN_INDEX).set(CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, axis).finalize(),
          {scores}, inner(scores_, CUDNN_DATA_INT32));
    };
    const Descriptor is_open = map(cudnn::pointwise(CUDNN_POINTWISE_CMP_GE, CUDNN_DATA_BOOLEAN).finalize(),
                                   {positions(2), positions(3)}, inner(scores_, CUDNN_DATA_BOOLEAN));
    return map(CUDNN_POINTWISE_BINARY_SELECT, {scores, number(kFill), is_open}, inner(scores_));
  }

  Ints scores_;
  Ints rows_;
  int64_t next_uid_ = kFirstVirtual;
  std::vector<Descriptor> operations_;
};

struct AttentionCall : cudnn::PlanCall {
  using PlanCall::PlanCall;

  void enqueue(Queue& queue, const Buffers& buffers) const override {
    Ints uids{kQueries, kKeys, kValues, kResult, kScale};
    std::vector<void*> pointers;
    for (const auto& [slot, offset_bytes] : places) pointers.push_back(pointer_to(buffers.inputs[slot] + offset_bytes));
    float numbers[] = {scale, -std::numeric_limits<float>::infinity()};
    pointers.insert(pointers.end(), {pointer_to(buffers.outputs.front()), &numbers[0]});
    if (is_causal) {
      uids.push_back(kFill);
      pointers.push_back(&numbers[1]);
    }
    execute(queue, uids, pointers, buffers);
  }

  std::vector<std::pair<int, int64_t>> places;
  float scale = 1;
  bool is_causal = false;
};

class AttentionTactic : public Tactic {
 public:
  explicit AttentionTactic(const KernelGroup& group) : group_(group) {}

  std::string name() const override { return "cuDNN-attention"; }

  std::unique_ptr<TacticCall> prepare(const Gpu& gpu, const Bindings& bindings, PlanCache& cache) const override {
    const Node& node = *group_.anchor;
    const DType dtype = node.result().dtype();
    std::vector<Matrices> operands;
    std::vector<std::pair<int, int64_t>> places;
    std::string key = fmt::format("attention {} {}", name_of(dtype), has_band(node));
    const auto add = [&](Value heads, const Ints& strides, const Ints& axes) {
      const Ints shape = bindings.evaluate(heads.dims());
      Matrices& matrices = operands.emplace_back();
      for (const int64_t axis : axes) {
        matrices.shape.push_back(shape[axis]);
        matrices.strides.push_back(shape[axis] == 1 ? strides_of(shape)[axis] : strides[axis]);
      }
      key += fmt::format(" {};{}", join(matrices.shape, ","), join(matrices.strides, ","));
      return std::ranges::min(matrices.shape) > 0 && std::ranges::min(matrices.strides) > 0;
    };
    for (int number = 0; number < 3; ++number) {
      const StridedView view = strided_view(node.operand(number), group_).value();
      if (!add(node.operand(number), bindings.evaluate(view.strides),
               number == 1 ? Ints{0, 2, 3, 1} : Ints{0, 2, 1, 3}))
        return nullptr;
      places.emplace_back(slot_of(group_, view.base), bindings.evaluate(view.offset) * size_of(dtype));
    }
    add(node.result(), strides_of(bindings.evaluate(node.result().dims())), {0, 2, 1, 3});

    const auto describe = [&] { return AttentionGraph(operands, dtype, has_band(node)).operations(); };
    std::optional<cudnn::Plan> plan = cudnn::find_plan(gpu, cache, key, describe, {.allows_compilation = true});
    if (!plan) return nullptr;
    auto call = std::make_unique<AttentionCall>(*std::move(plan));
    call->places = std::move(places);
    call->scale = static_cast<float>(kernel_scale(node));
    call->is_causal = has_band(node);
    return call;
  }

 private:
  const KernelGroup& group_;
};

/// It takes about a second to compile each shape, which only one that is fixed and has many keys can repay.
bool is_worth_compiling(const Request& request) {
  const int64_t least_keys = request.target.features().has_warpgroup_mma ? 257 : 129;
  return symbols_of(request.group).empty() && provably_le(least_keys, request.group.anchor->operand(1).dim(1));
}

void propose(const Request& request, Tactics& tactics) {
  const KernelGroup& group = request.group;
  const Value result = group.anchor->result();
  if (!is_worth_compiling(request) || result.dtype() != group.anchor->operand(0).dtype()) return;
  std::unique_ptr<Tactic> tactic;
  if (group.outputs.front() == result && group.output_spacing.is_dense()) {
    tactic = std::make_unique<AttentionTactic>(group);
  } else {
    const auto head = head_of(group, result, Spacing());
    tactic = two_part_tactic(group, {head, std::make_unique<AttentionTactic>(*head)},
                             epilogue_part(group, result, request.target));
  }
  // Ours stay the first choices where nothing is timed, and the general path stays last.
  tactics.insert(tactics.end() - 1, std::move(tactic));
}

bool supports(const Anchor& anchor) {
  constexpr int64_t kLargestHead = 256;
  if (!anchor.is(Op::kAttention) || !is_unrounded_attention(anchor) || has_bias(*anchor.node)) return false;
  const Value q = anchor.node->operand(0);
  const std::optional<KeyBand> band = AttentionOptions::of(*anchor.node).band;
  return is_half(q.dtype()) && provably_le(max(q.dim(3), anchor.node->result().dim(3)), kLargestHead) &&
         (!band || (band->highest == 0 && provably_le(band->lowest, 1 - q.dim(1))));
}

}  // namespace

extern const Family kCudnnAttentionFamily{
    .name = "cuDNN-attention",
    .supports = supports,
    .propose = propose,
    .reads_strided = reads_heads,
    .takes_epilogue = true,
};

}  // namespace camshaft::cuda
