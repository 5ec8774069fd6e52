// Matrix products and convolutions on our own Hopper kernels, which take any epilogue.
#include <algorithm>
#include <map>
#include <stdexcept>

#include "backends/cuda/codegen/kernel_writer.h"
#include "backends/cuda/families/family.h"
#include "backends/cuda/families/hopper/grid_setup.h"
#include "backends/cuda/families/hopper/layout.h"
#include "backends/cuda/families/hopper/merge_narrow_groups.h"
#include "backends/cuda/families/hopper/source.h"
#include "backends/cuda/product/prologue.h"
#include "base/dtypes.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

using Evaluate = std::function<int64_t(const Dim&)>;

bool supports(const Anchor& anchor) {
  if (!anchor.target.features().has_warpgroup_mma || !anchor.product) return false;
  const ProductForm& form = *anchor.product;
  if ((!form.has_levels() && !form.has_floats()) || !form.has_whole_packs()) return false;
  return !form.convolution || (!form.convolution->is_transposed && form.convolution->window.rank() <= 2);
}

bool computes_operand(const Anchor& anchor, int operand) {
  return anchor.target.rounds_products_of(anchor.product->a.dtype) && transforms_channels(anchor, operand);
}

bool can_read(const std::optional<FactorPlace>& place, DType dtype) {
  return place && place->is_k_major && provably_multiple_of(place->offset, depth_pack(dtype));
}

hopper::Element element_of(const Product& product) {
  switch (product.a.dtype) {
    case DType::kFloat32: return product.allows_tf32 ? hopper::Element::kTf32 : hopper::Element::kFloat32;
    case DType::kFloat16: return hopper::Element::kHalf;
    case DType::kInt8: return hopper::Element::kInt8;
    case DType::kUInt8: return hopper::Element::kUInt8;
    case kFloat8: return hopper::Element::kFloat8;
    default: return hopper::Element::kBFloat16;
  }
}

struct Operand {
  int slot = 0;
  int64_t offset_bytes = 0;
};

/// A product at one shape.
struct Instance {
  hopper::Gemm gemm;
  Operand a;
  Operand b;
};

void size_convolution(const Convolution& convolution, const Evaluate& evaluate, hopper::Gemm& gemm) {
  const Window& window = convolution.window;
  const auto axis = [&](int number) {
    return hopper::Axis{evaluate(convolution.input[number]),
                        evaluate(convolution.output[number]),
                        window.size[number],
                        window.strides[number],
                        window.dilations[number],
                        evaluate(window.pads_before[number])};
  };
  const hopper::Axis height = window.rank() == 2 ? axis(0) : hopper::Axis{};
  const hopper::Axis width = axis(window.rank() - 1);
  gemm.convolution = {height, width, width.input * gemm.a_row_stride};
  gemm.m = height.output * width.output;
  gemm.a_batch_stride = height.input * gemm.convolution->line_stride;
}

/// Nothing if the kernels cannot run the product at this shape.
std::optional<Instance> instance_of(const Product& product, const Evaluate& evaluate) {
  const FactorPlace& a = product.a_place.value();
  const FactorPlace& b = product.b_place.value();
  hopper::Gemm gemm{.element = element_of(product),
                    .batch = evaluate(product.batch),
                    .n = product.n.value(),
                    .k = product.k.value(),
                    .groups = product.groups,
                    .a_row_stride = evaluate(a.leading_stride),
                    .b_row_stride = evaluate(b.leading_stride),
                    .b_batch_stride = evaluate(b.batch_stride),
                    .transforms_a = product.prologue.has_value(),
                    .result_pack = product.result_pack(),
                    .b_is_constant = b.is_constant,
                    .epilogue_instructions = product.epilogue.instructions,
                    .epilogue_bytes = product.epilogue.bytes};
  if (!product.agrees_on_images()) return std::nullopt;
  if (const std::optional<Summary>& summary = product.summary)
    gemm.statistics = {summary->groups, summary->channels, static_cast<float>(summary->epsilon)};
  if (product.convolution) {
    size_convolution(*product.convolution, evaluate, gemm);
  } else if (const std::optional<Dim> images = product.images()) {
    gemm.batch = evaluate(*images);
    gemm.m = evaluate(product.m / *images);
    gemm.a_batch_stride = gemm.m * gemm.a_row_stride;
  } else {
    gemm.m = evaluate(product.m);
    gemm.a_batch_stride = evaluate(a.batch_stride);
  }
  if (!hopper::supports(gemm)) return std::nullopt;
  return Instance{gemm,
                  {a.slot, evaluate(a.offset) * product.a.element_bytes()},
                  {b.slot, evaluate(b.offset) * product.b.element_bytes()}};
}

LaunchShape shape_of(const hopper::GridSetup& launch) {
  return {.blocks_x = launch.grid, .threads = launch.block, .shared_bytes = launch.shared_bytes, .can_go_back = true};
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
                                    buffers.workspace, queue.arranger().next_goes_back());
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
  HopperTactic(const Request& request, const hopper::Config& config, DeviceFunctions functions)
      : symbols_(symbols_of(request.group)),
        product_(request.product),
        config_(config),
        functions_(std::move(functions)) {}

  std::string name() const override {
    return fmt::format("Hopper{}{} {}", product_->prologue ? "-absorbing" : "", product_->summary ? "-moments" : "",
                       hopper::name(config_));
  }
  DeviceFunctions functions() const override { return functions_; }

  std::unique_ptr<TacticCall> prepare(const Gpu& gpu, const Bindings& bindings, PlanCache& /*cache*/) const override {
    const auto instance = instance_of(*product_, [&](const Dim& dim) { return bindings.evaluate(dim); });
    if (!instance || !hopper::fits(instance->gemm, config_)) return nullptr;
    auto call = std::make_unique<HopperCall>(*instance, config_, KernelArguments(symbols_, bindings));
    call->device = {driver().cuTensorMapEncodeTiled, driver().cuTensorMapEncodeIm2col, gpu.target().multiprocessors};
    call->product = functions_.front()->load(gpu, hopper::shared_bytes(instance->gemm, config_));
    if (product_->summary) call->merge = functions_.back()->load(gpu, 0);
    return call;
  }

 private:
  Dims symbols_;
  std::shared_ptr<const Product> product_;
  hopper::Config config_;
  DeviceFunctions functions_;
};

/// Defines the lambdas of hopper_transformer.cuh.
void define_transform(const Product& product, KernelWriter& kernel) {
  define_prologue(product, kernel);
  kernel.statement(fmt::format(
      "const auto fetch_a = [&](uint32_t image, uint32_t channel) {{ return fetch_terms(image, channel / {}); }};",
      depth_pack(product.a.dtype)));
  kernel.statement("const auto transform_a = transform;");
}

KernelWriter kernel_with_lambdas(const Request& request, int width) {
  const Product& product = *request.product;
  const Dim row = Dim::index("row", product.rows());
  const Dim pack = Dim::index("pack", product.columns() / width);
  const Lanes lanes(width);
  const bool splits_fetch = product.has_levels() || width > kPackElements;
  KernelWriter kernel(request.group, request.target, "");
  kernel.define_epilogue({row, pack}, lanes, row * product.columns() + pack * width + lanes.index, splits_fetch);
  const std::string fetch =
      fmt::format("[&](uint32_t row, uint32_t column) {{ return fetch(row, column / {}); }}", width);
  const std::string split = fmt::format(
      "camshaft::cuda::hopper::split_fetch({}, [&](uint32_t column) {{ return fetch_shared(column / {}); }})", fetch,
      width);
  kernel.statement(fmt::format("const auto fetch_at = {};", splits_fetch ? split : fetch));
  kernel.statement(
      fmt::format("const auto finish_at = [&](uint32_t row, uint32_t column, const auto&... rest) {{\n"
                  "    return finish(row, column / {}, rest...);\n  }};",
                  width));
  if (product.prologue) define_transform(product, kernel);
  return kernel;
}

std::shared_ptr<DeviceFunction> merge_function(const Target& target) {
  const hopper::Source source = hopper::merge_source();
  return DeviceFunction::of("camshaft_hopper_merge",
                            fmt::format("{}\nextern \"C\" __global__ void {} camshaft_hopper_merge({}) {{\n  {}\n}}\n",
                                        source.preamble, source.attributes, source.parameter, source.call),
                            target.architecture);
}

void propose(const Request& request, Tactics& tactics) {
  const Product& product = *request.product;
  const Target& target = request.target;
  const DType stored = compute_type(product.result.dtype);
  if (target.wide_indices || !can_read(product.a_place, product.a.dtype) ||
      !can_read(product.b_place, product.b.dtype) ||
      (stored != DType::kFloat32 && (product.summary || size_of(stored) > sizeof(float))))
    return;
  const auto typical =
      instance_of(product, [](const Dim& dim) { return dim.is_constant() ? dim.value() : typical_value(dim); });
  if (!typical) return;

  std::map<int, KernelWriter> epilogues;
  std::vector<hopper::Config> configs = hopper::candidates(typical->gemm, target.multiprocessors);
  configs.resize(std::min<size_t>(configs.size(), kMostOfOneKind));
  for (const hopper::Config& config : configs) {
    const hopper::Source source = hopper::product_source(typical->gemm, config, "fetch_at", "finish_at");
    const int pack = hopper::pack_columns(typical->gemm, config);
    if (!epilogues.contains(pack)) epilogues.emplace(pack, kernel_with_lambdas(request, pack));
    KernelWriter kernel = epilogues.at(pack);
    kernel.declare(source.preamble);
    kernel.add_parameter(source.parameter);
    kernel.statement(source.call);
    DeviceFunctions functions{kernel.finish("hopper", source.attributes)};
    if (product.summary) functions.push_back(merge_function(target));
    tactics.push_back(std::make_unique<HopperTactic>(request, config, std::move(functions)));
  }
}

Rules rewrites(const Target& target) {
  if (!target.features().has_warpgroup_mma) return {};
  return {{"merge_narrow_groups",
           [&target](Rewriter& rewriter, Value root) { return hopper::merge_narrow_groups(rewriter, root, target); }}};
}

}  // namespace

extern const Family kHopperProductFamily{
    .name = "Hopper",
    .supports = supports,
    .propose = propose,
    .computes_operand = computes_operand,
    .reads_strided = reads_matrix_or_image,
    .takes_epilogue = true,
    .takes_pairs = true,
    .takes_second_output = true,
    .takes_summary = takes_moments,
    .rewrites = rewrites,
};

}  // namespace camshaft::cuda
