// Matrix products and convolutions on our own Hopper kernels, which take any epilogue.
#include <algorithm>
#include <stdexcept>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/families/hopper/grid_setup.h"
#include "backends/cuda/families/hopper/source.h"
#include "backends/cuda/product/channel_transform.h"
#include "backends/cuda/product/matrix_layout.h"
#include "backends/cuda/tactics/tactics.h"
#include "base/dtypes.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

constexpr int kPackWidth = 8;
using Evaluate = std::function<int64_t(const Dim&)>;

int64_t groups_of(const Node& anchor) { return anchor.op() == Op::kConv ? anchor.attributes().integer("groups") : 1; }

bool suits_hopper(const Node& anchor, const Target& target) {
  if (target.architecture != 90 || (anchor.op() != Op::kMatmul && anchor.op() != Op::kConv)) return false;
  const auto is_whole_packs = [&](const Dim& size) {
    return size.is_constant() && size.value() / groups_of(anchor) % kPackWidth == 0;
  };
  if (!is_half(anchor.operand(0).dtype()) || !is_whole_packs(anchor.operand(0).dim(-1)) ||
      !is_whole_packs(anchor.result().dim(-1)))
    return false;
  return anchor.op() == Op::kMatmul || (!anchor.attributes().flag("transposed") && window_of(anchor).rank() <= 2);
}

/// Moments of [images, pixels..., groups, channels in a group], over all but the images and groups.
struct GroupedMoments {
  Dim images;
  hopper::Statistics statistics;
};

std::optional<GroupedMoments> grouped_moments(const Node& anchor, const Node& summary) {
  const Value x = summary.operand(0);
  if (summary.op() != Op::kMoments || x.rank() < 3) return std::nullopt;
  const Value mean = summary.result();
  const bool keeps_last = mean.dim(-1) != 1;
  const Dim groups = keeps_last ? x.dim(-1) : x.dim(-2);
  const auto channels = (keeps_last ? groups : groups * x.dim(-1)).constant();
  if (!channels || *channels == 0 || mean.dim(0) != x.dim(0) || mean.element_count() != x.dim(0) * groups ||
      (!keeps_last && mean.dim(-2) != groups) || !provably_multiple_of(anchor.result().dim(-1), *channels)) {
    return std::nullopt;
  }
  const Value product = anchor.result();
  const bool splits_by_image =
      anchor.op() == Op::kConv ? product.dim(0) == x.dim(0) : product.rank() == 2 && product.dim(0) % x.dim(0) == 0;
  if (!splits_by_image) return std::nullopt;
  return GroupedMoments{x.dim(0),
                        {groups.value(), *channels, static_cast<float>(summary.attributes().real("epsilon"))}};
}

struct Operand {
  int slot = 0;
  int64_t offset_bytes = 0;
};

struct Instance {
  hopper::Gemm gemm;
  Operand a;
  Operand b;
};

std::optional<Instance> describe_matmul(const KernelGroup& group, const Evaluate& evaluate) {
  const auto transform = computes_left_operand(group) ? channel_transform(group) : std::nullopt;
  const auto a =
      transform ? MatrixOperand{{.leading_stride = group.anchor->operand(0).dim(1)}, slot_of(group, transform->source)}
                : matrix_operand(group, 0);
  const auto b = matrix_operand(group, 1);
  if (!a || !b || !a->is_k_major || !b->is_k_major || !provably_multiple_of(a->offset, kPackWidth) ||
      !provably_multiple_of(b->offset, kPackWidth)) {
    return std::nullopt;
  }
  const Value result = group.anchor->result();
  return Instance{{.batch = evaluate(product(std::span(result.dims()).first(result.rank() - 2))),
                   .m = evaluate(result.dim(-2)),
                   .a_row_stride = evaluate(a->leading_stride),
                   .a_batch_stride = evaluate(a->batch_stride),
                   .b_row_stride = evaluate(b->leading_stride),
                   .b_batch_stride = evaluate(b->batch_stride),
                   .transforms_a = transform.has_value()},
                  {a->slot, evaluate(a->offset) * 2},
                  {b->slot, evaluate(b->offset) * 2}};
}

Instance describe_conv(const KernelGroup& group, const Evaluate& evaluate) {
  const Node& conv = *group.anchor;
  const Value x = conv.operand(0);
  const Window window = window_of(conv);
  const auto axis = [&](int number) {
    return hopper::Axis{evaluate(x.dim(number + 1)), evaluate(conv.result().dim(number + 1)),
                        window.size[number],         window.strides[number],
                        window.dilations[number],    evaluate(window.pads_before[number])};
  };
  const hopper::Axis height = window.rank() == 2 ? axis(0) : hopper::Axis{};
  const hopper::Axis width = axis(window.rank() - 1);
  const int64_t channels = x.dim(-1).value();
  return {{.batch = evaluate(x.dim(0)),
           .m = height.output * width.output,
           .a_row_stride = channels,
           .a_batch_stride = height.input * width.input * channels,
           .b_row_stride = height.taps * width.taps * channels / groups_of(conv),
           .convolution = hopper::Convolution{height, width, width.input * channels}},
          {slot_of(group, x)},
          {slot_of(group, conv.operand(1))}};
}

void weigh_epilogue(const KernelGroup& group, Value image, hopper::Gemm& gemm) {
  gemm.epilogue_instructions = 0;
  for (const Node* node : group.nodes) {
    if (node->op() == Op::kMap) gemm.epilogue_instructions += info_of(function_of(*node)).expensive ? 9 : 1;
  }
  const Value output = group.outputs.front();
  gemm.epilogue_bytes = static_cast<int>(size_of(output.dtype()));
  for (const Value input : group.inputs) {
    if (input != image && input.element_count() == output.element_count())
      gemm.epilogue_bytes += static_cast<int>(size_of(input.dtype()));
  }
}

std::optional<Instance> describe(const KernelGroup& group, const Evaluate& evaluate) {
  const Node& anchor = *group.anchor;
  std::optional<Instance> instance =
      anchor.op() == Op::kMatmul ? describe_matmul(group, evaluate) : describe_conv(group, evaluate);
  if (!instance) return std::nullopt;
  hopper::Gemm& gemm = instance->gemm;
  gemm.element = anchor.operand(0).dtype() == DType::kFloat16 ? hopper::Element::kHalf : hopper::Element::kBFloat16;
  gemm.groups = groups_of(anchor);
  gemm.n = anchor.result().dim(-1).value() / gemm.groups;
  gemm.k = anchor.operand(0).dim(-1).value() / gemm.groups;
  gemm.b_is_constant = group.inputs[instance->b.slot].op() == Op::kConstant;
  weigh_epilogue(group, group.inputs[instance->a.slot], gemm);
  std::optional<Dim> images = gemm.transforms_a ? transformed_images(anchor.operand(0)) : std::nullopt;
  if (group.summary != nullptr) {
    const auto moments = grouped_moments(anchor, *group.summary);
    if (!moments || images.value_or(moments->images) != moments->images) return std::nullopt;
    gemm.statistics = moments->statistics;
    images = moments->images;
  }
  if (images && anchor.op() == Op::kMatmul) {
    gemm.batch = evaluate(*images);
    gemm.m = evaluate(anchor.result().dim(0) / *images);
    gemm.a_batch_stride = gemm.m * gemm.a_row_stride;
  }
  return hopper::supports(gemm) ? instance : std::nullopt;
}

LaunchShape shape_of(const hopper::GridSetup& launch) {
  return {.blocks_x = launch.grid, .threads = launch.block, .shared_bytes = launch.shared_bytes};
}

struct HopperCall : TacticCall {
  HopperCall(const Instance& sized, const hopper::Config& chosen, KernelArguments shared_arguments)
      : instance(sized), config(chosen), arguments(std::move(shared_arguments)) {}

  size_t workspace_bytes() const override { return hopper::workspace_bytes(instance.gemm, config); }

  void enqueue(Queue& queue, const Buffers& buffers) const override {
    const auto address = [&](const Operand& operand) { return buffers.inputs[operand.slot] + operand.offset_bytes; };
    hopper::GridSetup launch;
    try {
      launch = hopper::product_grid(device, instance.gemm, config, address(instance.a), address(instance.b),
                                    buffers.workspace);
    } catch (const std::runtime_error& refusal) {
      throw Error(refusal.what());
    }
    arguments.launch(queue, product, shape_of(launch), buffers, {launch.parameter.data()});
    if (merge == nullptr) return;
    launch = hopper::merge_grid(instance.gemm, config, buffers.workspace, buffers.outputs[1], buffers.outputs[2]);
    void* parameter = launch.parameter.data();
    queue.launch(merge, shape_of(launch), &parameter);
  }

  Instance instance;
  hopper::Config config;
  KernelArguments arguments;
  hopper::Device device;
  CUfunction product = nullptr;
  CUfunction merge = nullptr;
};

class HopperTactic : public Tactic {
 public:
  HopperTactic(const KernelGroup& group, const hopper::Config& config, DeviceFunctions functions)
      : group_(group), config_(config), functions_(std::move(functions)), transforms_a_(computes_left_operand(group)) {}

  std::string name() const override {
    return fmt::format("Hopper{}{} {}", transforms_a_ ? "-absorbing" : "", group_.summary != nullptr ? "-moments" : "",
                       hopper::name(config_));
  }
  DeviceFunctions functions() const override { return functions_; }

  std::unique_ptr<TacticCall> prepare(const Gpu& gpu, const Bindings& bindings, PlanCache& /*cache*/) const override {
    const auto instance = describe(group_, [&](const Dim& dim) { return bindings.evaluate(dim); });
    if (!instance || !hopper::fits(instance->gemm, config_)) return nullptr;
    auto call = std::make_unique<HopperCall>(*instance, config_, KernelArguments(group_, bindings));
    call->device = {driver().cuTensorMapEncodeTiled, driver().cuTensorMapEncodeIm2col, gpu.target().multiprocessors};
    call->product = functions_.front()->load(gpu, hopper::shared_bytes(instance->gemm, config_));
    if (group_.summary != nullptr) call->merge = functions_.back()->load(gpu, 0);
    return call;
  }

 private:
  const KernelGroup& group_;
  hopper::Config config_;
  DeviceFunctions functions_;
  bool transforms_a_;
};

/// Defines the lambdas of hopper_transformer.cuh.
void define_transform(const KernelGroup& group, KernelWriter& kernel) {
  const ChannelTransform transform = channel_transform(group).value();
  const Value operand = group.anchor->operand(0);
  const Dim image = Dim::index("image", transform.images);
  const Dim pack = Dim::index("pack", operand.dim(1) / kPackWidth);
  const Lanes lanes(kPackWidth);
  // Every pixel has the same function, so the first stands for them all.
  kernel.define_transform(transform.source, operand, {image, pack}, lanes,
                          image * (operand.element_count() / transform.images) + pack * kPackWidth + lanes.index);
  kernel.statement(
      "const auto fetch_a = [&](uint32_t image, uint32_t channel) { return fetch_terms(image, channel / 8); };");
  kernel.statement("const auto transform_a = transform;");
}

std::shared_ptr<DeviceFunction> merge_function(const Target& target) {
  const hopper::Source source = hopper::merge_source();
  return DeviceFunction::of("camshaft_hopper_merge",
                            fmt::format("{}\nextern \"C\" __global__ void {} camshaft_hopper_merge({}) {{\n  {}\n}}\n",
                                        source.preamble, source.attributes, source.parameter, source.call),
                            target.architecture);
}

}  // namespace

bool hopper_takes_prologue(const Node& matmul, const Target& target) {
  // Each tile of columns transforms the operand again, so wide products lose more than the saved pass is worth.
  constexpr int64_t kMostColumns = 256;
  return suits_hopper(matmul, target) && matmul.result().rank() == 2 &&
         matmul.result().dim(1).value() <= kMostColumns && transformed_images(matmul.operand(0));
}

bool hopper_takes_summary(const Node& anchor, const Node& summary, const Target& target) {
  return suits_hopper(anchor, target) && groups_of(anchor) == 1 && grouped_moments(anchor, summary).has_value();
}

void propose_hopper(const KernelGroup& group, const Target& target, Tactics& tactics) {
  if (group.anchor == nullptr || target.wide_indices || !suits_hopper(*group.anchor, target)) return;
  if (compute_type(group.outputs.front().dtype()) != DType::kFloat32) return;
  const auto typical =
      describe(group, [](const Dim& dim) { return dim.is_constant() ? dim.value() : typical_value(dim); });
  if (!typical) return;

  const Value result = group.anchor->result();
  const Dim row = Dim::index("row", result.element_count() / result.dim(-1));
  const Dim pack = Dim::index("pack", result.dim(-1) / kPackWidth);
  const Lanes lanes(kPackWidth);
  KernelWriter epilogue(group, target, "");
  epilogue.define_epilogue({row, pack}, lanes, row * result.dim(-1) + pack * kPackWidth + lanes.index);
  epilogue.statement("const auto fetch_at = [&](uint32_t row, uint32_t column) { return fetch(row, column / 8); };");
  epilogue.statement(
      "const auto finish_at = [&](uint32_t row, uint32_t column, const Pack<float, 8>& sums, const Fetched& fetched) "
      "{\n"
      "    return finish(row, column / 8, sums, fetched);\n  };");

  if (typical->gemm.transforms_a) define_transform(group, epilogue);

  std::vector<hopper::Config> configs = hopper::candidates(typical->gemm, target.multiprocessors);
  configs.resize(std::min<size_t>(configs.size(), kMostOfOneKind));
  for (const hopper::Config& config : configs) {
    const hopper::Source source = hopper::product_source(typical->gemm, config, "fetch_at", "finish_at");
    KernelWriter kernel = epilogue;
    kernel.declare(source.preamble);
    kernel.add_parameter(source.parameter);
    kernel.statement(source.call);
    DeviceFunctions functions{kernel.finish("hopper", source.attributes)};
    if (group.summary != nullptr) functions.push_back(merge_function(target));
    tactics.push_back(std::make_unique<HopperTactic>(group, config, std::move(functions)));
  }
}

}  // namespace camshaft::cuda
