#include "backends/cpu/backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/product_traits.h"
#include "backends/cpu/rewrites.h"
#include "backends/cpu/simd/byte_products.h"
#include "backends/cpu/simd/targets.h"
#include "backends/cpu/stream.h"
#include "backends/cpu/threads.h"
#include "base/check.h"
#include "base/parallel.h"
#include "ir/builder.h"
#include "ir/composites.h"
#include "ir/inverse.h"
#include "passes/absorb_quantization.h"
#include "passes/find_mask_spans.h"
#include "passes/pipeline.h"
#include "plan/find_mask_bands.h"

namespace camshaft::cpu {
namespace {

/// Each part is compiled as a loop of its own, from the code of them all.
constexpr int kMostConcatParts = 48;
/// Each operation of a formula has a cost for each tile, even where its result is the same all over the tile.
constexpr double kMostEvaluations = 4;

bool is_claimed(const Node& composite) {
  if (composite.op() == Op::kIntegerMatmul || composite.op() == Op::kIntegerConv)
    return suits_integer_product(composite);
  if (composite.op() == Op::kMaskSpans || composite.op() == Op::kFourier || composite.op() == Op::kInverse) return true;
  if (compute_type(composite.result().dtype()) != DType::kFloat32) return false;
  switch (composite.op()) {
    case Op::kSoftmax: return axis_of(composite) == composite.result().rank() - 1;
    case Op::kAttention:
    case Op::kCappedAttention: return !AttentionOptions::of(composite).rounds();
    case Op::kNormalize:
    case Op::kSample:
    case Op::kRecurrent:
    case Op::kGroupNorm: return true;
    case Op::kPlanarConv: return suits_planar_conv(composite);
    case Op::kRoutedMatmul: return provably_le(1, composite.operand(1).element_count());
    case Op::kBlockMatmul: return suits_packed_product(composite);
    default: return false;
  }
}

Outcome claim_determinant(Rewriter& rewriter, Value root) {
  if (!calls_determinant(root) || !provably_le(1, root.operand(0).dim(-1))) return Outcome::no_match();
  return rewriter.replace(root, determinant_primitive(root));
}

void absorb_into_products(Graph& graph) {
  if (!is_quantized(graph)) return;
  hoist_quantize(graph);
  absorb_quantization(graph, is_claimed);
  convolve_in_floats(graph, is_claimed, DType::kFloat32);
  fold_quantize_scales(graph);
  make_activations_unsigned(graph, SignedLevels::kAll);
}

/// The first tactic that applies.
TacticPtr choose_tactic(Site& site) {
  if (site.group().anchor == nullptr) return make_loop(site);
  switch (site.anchor().op()) {
    case Op::kReduce: return make_reduce(site);
    case Op::kMoments: return make_range_search(site);
    case Op::kPrefix: return make_prefix(site);
    case Op::kSort: return make_sort(site);
    case Op::kScatter: return make_scatter(site);
    case Op::kPool:
      for (const auto attempt : {try_small_pool, try_planar_pool}) {
        if (TacticPtr tactic = attempt(site)) return tactic;
      }
      return make_pool(site);
    case Op::kNonZero: return make_nonzero(site);
    case Op::kNms: return make_nms(site);
    case Op::kSoftmax:
    case Op::kNormalize:
    case Op::kGroupNorm: return make_normalization(site);
    case Op::kAttention:
    case Op::kCappedAttention: return make_attention(site);
    case Op::kRoutedMatmul: return make_routed_product(site);
    case Op::kMaskSpans: return make_mask_spans(site);
    case Op::kSample: return make_sample(site);
    case Op::kRecurrent: return make_recurrent_layer(site);
    case Op::kFourier: return make_fourier(site);
    case Op::kInverse:
    case Op::kDeterminant: return make_elimination(site);
    case Op::kPlanarConv: return make_planar_conv(site);
    case Op::kBlockMatmul: return make_packed_product(site);
    case Op::kIntegerMatmul:
    case Op::kIntegerConv: return make_integer_product(site);
    case Op::kMatmul:
      for (const auto attempt : {try_short_product, try_narrow_product, try_blocked_product}) {
        if (TacticPtr tactic = attempt(site)) return tactic;
      }
      return make_general_matmul(site);
    case Op::kConv:
      for (const auto attempt : {try_winograd_conv, try_blocked_product, try_depthwise_conv, try_onednn_conv}) {
        if (TacticPtr tactic = attempt(site)) return tactic;
      }
      return make_general_conv(site);
    default: fail_internal(fmt::format("the CPU back end was given a {} node", name_of(site.anchor().op())));
  }
}

/// Whether a concat or pad is among the last few elemental nodes that make `value`.
bool is_made_of_pieces(Value value, int levels = 5) {
  if (value.op() == Op::kConcat || value.op() == Op::kPad) return true;
  if (levels == 0 || !is_elemental(value.node())) return false;
  return std::ranges::any_of(value.node().operands(),
                             [&](Value operand) { return is_made_of_pieces(operand, levels - 1); });
}

/// Whether the kernel is one of ours that finds each pixel by its stride.
bool slides_own_window(const Node& anchor) {
  // A tap must hold a quad.
  if (anchor.op() == Op::kIntegerConv) return provably_le(kQuad, anchor.operand(0).dim(-1));
  if (anchor.op() != Op::kConv) return anchor.op() == Op::kPool;
  const std::optional<int64_t> channels = anchor.result().dim(-1).constant();
  return is_plain_conv(anchor, 1) || (channels && is_plain_conv(anchor, *channels) && anchor.operand(1).dim(-1) == 1);
}

class CpuFusionRules final : public FusionRules {
 public:
  bool computes_operand(const Node& anchor, int operand) const override {
    // Few of the boxes are ever read.
    if (anchor.op() == Op::kNms) return operand == 0;
    // Nor are most experts' weights, which can thus stay quantized.
    if (anchor.op() == Op::kRoutedMatmul) return operand == 1;
    // Only a loop of its own is cut into the pieces. Anywhere else, each element would compute all of them.
    if (is_made_of_pieces(anchor.operand(operand))) return false;
    // The others read an element more than once, so they would only copy the operand into their workspace.
    const Op op = anchor.op();
    return op == Op::kReduce || op == Op::kSoftmax || op == Op::kNormalize || op == Op::kScatter ||
           op == Op::kFourier || op == Op::kInverse || op == Op::kDeterminant ||
           (op == Op::kSort && axis_of(anchor) == anchor.result(0).rank() - 1);
  }

  bool reads_strided(const Node& anchor, int operand, const StridedView& view) const override {
    if (is_matrix_product(anchor.op()) || is_attention(anchor.op())) return true;
    if (anchor.op() == Op::kSample) return operand >= 2;
    return operand == 0 && slides_own_window(anchor) && row_stride(anchor.operand(0).dims(), view.strides);
  }

  bool takes_epilogue(const Node& anchor) const override {
    const Op op = anchor.op();
    return op != Op::kSort && op != Op::kNonZero && op != Op::kNms && op != Op::kScatter;
  }

  bool stores_gathered_rows() const override { return true; }
  double most_evaluations() const override { return kMostEvaluations; }

  bool writes_spaced(const KernelGroup& group, const Spacing& spacing) const override {
    // A tile program stores through strides, over the axes of the anchor's result or of the output.
    if (!spacing.strides_for(group.outputs.front().dims())) return false;
    if (group.anchor == nullptr) return true;
    const Op op = group.anchor->op();
    return (is_matrix_product(op) || is_convolution(op) || op == Op::kPool) &&
           spacing.strides_for(group.anchor->result().dims());
  }
};

/// Makes the launches of a group, and of any others that do the same work with the same constants.
class Preparer {
 public:
  Preparer(const KernelGroup& group, int threads, std::shared_ptr<PackedWeights> weights)
      : group_(group), symbols_(symbols_of(group)), threads_(threads), weights_(std::move(weights)) {}

  /// A new shape of the model is seldom new to every group, so the latest launch is kept.
  std::shared_ptr<const Launch> prepare(Ints symbol_values) {
    const std::scoped_lock lock(mutex_);
    if (!latest_ || symbol_values != latest_values_) {
      Bindings bindings;
      for (size_t i = 0; i < symbols_.size(); ++i) bindings.bind(symbols_[i], symbol_values[i]);
      latest_ = make_launch(bindings);
      latest_values_ = std::move(symbol_values);
    }
    return latest_;
  }

 private:
  std::shared_ptr<const Launch> make_launch(const Bindings& bindings) {
    Site site(group_, analyses_, bindings, threads_, *weights_);
    auto launch = std::make_shared<CpuLaunch>();
    launch->tactic = choose_tactic(site);
    launch->workspace = site.workspace_bytes();
    int64_t elements = site.count_of(group_.outputs[0]);
    for (const Value input : group_.inputs) {
      launch->constants.push_back(constant_of(input));
      if (group_.anchor != nullptr) elements += site.count_of(input);
    }
    launch->threads = threads_for(elements, threads_);
    for (const std::shared_ptr<const void>& packed : site.packed_weights()) {
      if (std::find(packed_.begin(), packed_.end(), packed) == packed_.end()) packed_.push_back(packed);
    }
    return launch;
  }

  const KernelGroup& group_;
  Dims symbols_;
  int threads_;
  std::shared_ptr<PackedWeights> weights_;
  std::mutex mutex_;
  GroupAnalyses analyses_{group_};
  /// Launches come and go with their shapes, so the weights that they have packed are kept here.
  std::vector<std::shared_ptr<const void>> packed_;
  Ints latest_values_;
  std::shared_ptr<const Launch> latest_;
};

/// Equal for groups that one Preparer serves. Empty for one that reports bad indices, which it does under its own name,
/// or that has only one shape.
std::string likeness_of(const KernelGroup& group) {
  const auto checks_indices = [](const Node* node) {
    return node->op() == Op::kGather || node->op() == Op::kScatter || node->op() == Op::kSample;
  };
  if (std::ranges::any_of(group.nodes, checks_indices) || symbols_of(group).empty()) return "";
  std::string likeness = structure_of(group);
  for (const Value input : group.inputs) likeness += fmt::format(" {}", fmt::ptr(constant_of(input)));
  return likeness;
}

class CpuKernel final : public Kernel {
 public:
  CpuKernel(const KernelGroup& group, std::shared_ptr<Preparer> preparer)
      : symbols_(symbols_of(group)), preparer_(std::move(preparer)) {}

  std::shared_ptr<const Launch> prepare(const Bindings& bindings) const override {
    return preparer_->prepare(bindings.evaluate(symbols_));
  }

 private:
  Dims symbols_;
  std::shared_ptr<Preparer> preparer_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int threads) : threads_(threads) { limit_instruction_set(); }

  Device device() const override { return {}; }

  std::string device_name() const override {
    std::ifstream processors("/proc/cpuinfo");
    for (std::string line; std::getline(processors, line);) {
      const size_t colon = line.find(": ");
      if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
    }
    return "CPU";
  }

  void lower(Graph& graph, const PlanOptions& /*options*/) const override {
    absorb_into_products(graph);
    find_mask_bands(graph);
    find_mask_spans(graph);
    expand_composites(graph, is_claimed);
    apply_rules_once(graph, {split_into_phases()});
    simplify(graph);
    if (apply_rules(graph, {keep_images_planar()})) simplify(graph);
    apply_rules(graph, {split_long_concats(kMostConcatParts), gather_as_runs()});
    apply_rules_once(graph, {join_extremes(), {"claim_determinant", claim_determinant}});
  }

  const FusionRules& fusion_rules(const PlanOptions& /*options*/) const override { return rules_; }

  std::vector<std::unique_ptr<Kernel>> compile(std::span<const KernelGroup* const> groups,
                                               const PlanOptions& /*options*/) override {
    std::vector<std::unique_ptr<Kernel>> kernels;
    std::unordered_map<std::string, std::shared_ptr<Preparer>> by_likeness;
    for (const KernelGroup* group : groups) {
      const std::string likeness = likeness_of(*group);
      std::shared_ptr<Preparer>& preparer = by_likeness[likeness];
      if (!preparer || likeness.empty()) preparer = std::make_shared<Preparer>(*group, threads_, weights_);
      kernels.push_back(std::make_unique<CpuKernel>(*group, preparer));
    }
    return kernels;
  }

  std::shared_ptr<void> allocate(size_t bytes) override { return allocate_memory(bytes); }
  std::unique_ptr<Stream> make_stream() override { return cpu::make_stream(); }

 private:
  int threads_;
  CpuFusionRules rules_;
  std::shared_ptr<PackedWeights> weights_ = std::make_shared<PackedWeights>();
};

}  // namespace
}  // namespace camshaft::cpu

namespace camshaft {

std::shared_ptr<Backend> make_cpu_backend(int threads) {
  return std::make_shared<cpu::CpuBackend>(std::min(threads == 0 ? available_processors() : threads, cpu::kMaxThreads));
}

}  // namespace camshaft
