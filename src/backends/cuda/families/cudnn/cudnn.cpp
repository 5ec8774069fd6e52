// Convolutions on cuDNN.
#include <algorithm>

#include "backends/cuda/families/cudnn/cudnn_graph.h"
#include "backends/cuda/families/family.h"
#include "backends/cuda/tactics/library_tactics.h"
#include "base/dtypes.h"
#include "base/log.h"
#include "base/text.h"
#include "plan/backend.h"

namespace camshaft::cuda {
namespace {

using cudnn::Descriptor;

constexpr int64_t kMostWorkspaceBytes = int64_t{256} << 20;
enum Uid : int64_t { kInput = 1, kWeights, kOutput, kBias, kResidual, kFirstVirtual };

cudnnDataType_t library_type(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return CUDNN_DATA_HALF;
    case DType::kBFloat16: return CUDNN_DATA_BFLOAT16;
    case DType::kFloat32: return CUDNN_DATA_FLOAT;
    default: return CUDNN_DATA_DOUBLE;
  }
}

/// A convolution at one shape, with two or three spatial axes. Shapes are channels-last.
struct Geometry {
  Ints input, weights, output;
  Ints strides, dilations, pads_before, pads_after;
  bool is_transposed = false;
  int64_t input_pitch = 0;  ///< Elements from one pixel to the next.

  std::string describe() const {
    return join(std::vector{input, weights, output, strides, dilations, pads_before, pads_after}, ";",
                [](const Ints& ints) { return join(ints, ","); }) +
           (is_transposed ? ";transposed" : "") +
           (input_pitch == input.back() ? "" : fmt::format(";pitch {}", input_pitch));
  }
};

std::optional<Geometry> geometry_of(const LibraryJob& job, const Bindings& bindings) {
  const Product& product = *job.product;
  const Window& window = product.convolution.value().window;
  Geometry sizes{bindings.evaluate(product.a.value.dims()),
                 bindings.evaluate(product.b.value.dims()),
                 bindings.evaluate(product.node->result().dims()),
                 window.strides,
                 window.dilations,
                 bindings.evaluate(window.pads_before),
                 bindings.evaluate(window.pads_after),
                 product.convolution->is_transposed,
                 bindings.evaluate(product.a_place.value().leading_stride)};
  if (element_count(sizes.input) == 0) return std::nullopt;
  const Ints& wide = sizes.is_transposed ? sizes.output : sizes.input;
  const Ints& narrow = sizes.is_transposed ? sizes.input : sizes.output;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const int64_t before = sizes.pads_before[axis];
    const auto gives_size = [&](int64_t after) {
      const int64_t room = wide[axis + 1] + before + after - (window.size[axis] - 1) * window.dilations[axis] - 1;
      return before >= 0 && room >= 0 && room / window.strides[axis] + 1 == narrow[axis + 1];
    };
    // Most engines take only equal pads, and a larger pad after the input often changes nothing.
    sizes.pads_after[axis] = gives_size(before) ? before : std::max<int64_t>(sizes.pads_after[axis], 0);
    if (!gives_size(sizes.pads_after[axis])) return std::nullopt;
  }
  if (window.rank() == 1) {
    for (Ints* shape : {&sizes.input, &sizes.weights, &sizes.output}) shape->insert(shape->begin() + 1, 1);
    for (Ints* steps : {&sizes.strides, &sizes.dilations}) steps->insert(steps->begin(), 1);
    for (Ints* pads : {&sizes.pads_before, &sizes.pads_after}) pads->insert(pads->begin(), 0);
  }
  return sizes;
}

/// cuDNN lists the channels second, wherever they lie in memory. With no `pitch` between pixels, they are dense.
Descriptor describe_tensor(int64_t uid, DType dtype, Ints shape, std::optional<int64_t> pitch = std::nullopt) {
  Ints padded = shape;
  padded.back() = pitch.value_or(shape.back());
  Ints strides = strides_of(padded);
  for (Ints* axes : {&shape, &strides}) std::rotate(axes->begin() + 1, axes->end() - 1, axes->end());
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, library_type(dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, uid)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{kKernelAlignment})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, uid >= kFirstVirtual)
      .finalize();
}

Descriptor describe_convolution(const Geometry& sizes, const Product& product, const Descriptor& output) {
  const Descriptor input = describe_tensor(kInput, product.a.dtype, sizes.input, sizes.input_pitch);
  const Descriptor weights = describe_tensor(kWeights, product.b.dtype, sizes.weights);
  const Descriptor convolution =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, library_type(product.sum_dtype))
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{std::ssize(sizes.strides)})
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, sizes.pads_before)
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, sizes.pads_after)
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, sizes.dilations)
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, sizes.strides)
          .finalize();
  if (sizes.is_transposed) {
    return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, input)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, weights)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, output)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, convolution)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT, 0.0F)
        .finalize();
  }
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, input)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, weights)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, output)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, convolution)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
}

/// In the order that the precompiled fused engines match: convolution, residual, bias, activation.
Descriptor describe_graph(cudnnHandle_t handle, const Geometry& sizes, const LibraryJob& job) {
  const LibraryEpilogue& epilogue = job.epilogue;
  const DType dtype = job.result.dtype;
  int remaining = (epilogue.residual ? 1 : 0) + (epilogue.bias ? 1 : 0) + (epilogue.relu ? 1 : 0);
  const auto next_tensor = [&] {
    const int after = remaining--;
    return after == 0 ? describe_tensor(kOutput, dtype, sizes.output)
                      : describe_tensor(kFirstVirtual + after, DType::kFloat32, sizes.output);
  };
  Descriptor current = next_tensor();
  std::vector<Descriptor> operations{describe_convolution(sizes, *job.product, current)};
  const auto append = [&](cudnnPointwiseMode_t mode, const std::optional<Descriptor>& other) {
    Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, current)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
             Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                 .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                 .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                 .finalize());
    if (other) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *other);
    current = next_tensor();
    operations.push_back(operation.set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, current).finalize());
  };
  Ints bias_shape(sizes.output.size(), 1);
  bias_shape.back() = sizes.output.back();
  if (epilogue.residual) append(CUDNN_POINTWISE_ADD, describe_tensor(kResidual, dtype, sizes.output));
  if (epilogue.bias) append(CUDNN_POINTWISE_ADD, describe_tensor(kBias, dtype, bias_shape));
  if (epilogue.relu) append(CUDNN_POINTWISE_RELU_FWD, std::nullopt);
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .finalize();
}

/// Leaves out engines that round more than the model allows, vary from run to run, or take a second to compile.
bool is_acceptable(const Descriptor& configuration, bool allow_tensor_cores) {
  const Descriptor engine =
      configuration.get_descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  for (const auto note : engine.get<cudnnBackendNumericalNote_t>(
           CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT)) {
    if (note != CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP &&
        (note != CUDNN_NUMERICAL_NOTE_TENSOR_CORE || !allow_tensor_cores))
      return false;
  }
  const auto behaviors = engine.get<cudnnBackendBehaviorNote_t>(
      CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  return std::find(behaviors.begin(), behaviors.end(), CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == behaviors.end();
}

Descriptor new_plan(cudnnHandle_t handle) {
  return Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
      .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle);
}

int64_t workspace_of(const Descriptor& plan) {
  return plan.get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1).at(0);
}

std::optional<Descriptor> find_plan(cudnnHandle_t handle, const Descriptor& graph, bool allow_tensor_cores, int rank) {
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    const Descriptor heuristic = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                     .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                     .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                     .finalize();
    for (const Descriptor& configuration :
         heuristic.get_descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 32)) {
      if (!is_acceptable(configuration, allow_tensor_cores) || rank-- > 0) continue;
      try {
        const Descriptor plan = new_plan(handle).set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration).finalize();
        if (workspace_of(plan) <= kMostWorkspaceBytes) return plan;
      } catch (const cudnn::Unsupported&) {
        // The heuristic also lists engines that turn out not to support the problem.
      }
    }
  }
  return std::nullopt;
}

struct CudnnCall : TacticCall {
  CudnnCall(cudnnHandle_t shared_handle, Descriptor found_plan)
      : handle(shared_handle), plan(std::move(found_plan)), workspace(workspace_of(plan)) {}

  size_t workspace_bytes() const override { return workspace; }
  bool uses_library() const override { return true; }

  void enqueue(Queue& queue, const Buffers& buffers) const override {
    std::vector<void*> pointers{pointer_to(buffers.outputs.front())};
    pointers.push_back(pointer_to(buffers.inputs[image_slot] + image_offset_bytes));
    for (const int slot : slots) pointers.push_back(pointer_to(buffers.inputs[slot]));
    cudnn::execute(handle, plan, queue.stream(), uids, pointers, pointer_to(buffers.workspace));
  }

  void save(PlanCache& cache) const override {
    try {
      if (!cache.find(key)) cache.store(key, plan.get_text(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION));
    } catch (const cudnn::Unsupported&) {
      // Not every engine can be serialized. The heuristic finds such a one again.
    }
  }

  cudnnHandle_t handle;
  Descriptor plan;
  size_t workspace;
  std::string key;
  Ints uids{kOutput, kInput};
  int image_slot = 0;
  int64_t image_offset_bytes = 0;
  std::vector<int> slots;  ///< Of the inputs that go with the further uids.
};

class CudnnTactic : public Tactic {
 public:
  explicit CudnnTactic(LibraryJob job)
      : job_(std::move(job)), allow_tensor_cores_(job_.allow_tf32 || is_half(job_.product->a.dtype)) {}

  std::string name() const override {
    return fmt::format("cuDNN{} #{}", job_.epilogue.is_empty() ? "" : "-fused", job_.rank);
  }

  std::unique_ptr<TacticCall> prepare(const Gpu& gpu, const Bindings& bindings, PlanCache& cache) const override {
    const std::optional<Geometry> sizes = geometry_of(job_, bindings);
    if (!sizes) return nullptr;
    const std::string key =
        fmt::format("cudnn {} {} {} {}>{} {} {} {} {} {}", cudnn::version(), gpu.target().name, sizes->describe(),
                    name_of(job_.product->a.dtype), name_of(job_.result.dtype), job_.epilogue.bias.has_value(),
                    job_.epilogue.residual.has_value(), job_.epilogue.relu, allow_tensor_cores_, job_.rank);
    cudnnHandle_t handle = cudnn::handle_for(gpu);
    const std::optional<std::string> saved = cache.find(key);
    const auto lock = exclude_recordings();
    const std::optional<Descriptor> plan = make_plan(handle, *sizes, saved);
    if (!plan) return nullptr;

    auto call = std::make_unique<CudnnCall>(handle, *plan);
    call->key = key;
    const auto read = [&](Uid uid, std::optional<int> slot) {
      if (!slot) return;
      call->uids.push_back(uid);
      call->slots.push_back(*slot);
    };
    const FactorPlace& image = job_.product->a_place.value();
    call->image_slot = image.slot;
    call->image_offset_bytes = bindings.evaluate(image.offset) * job_.product->a.element_bytes();
    read(kWeights, job_.product->b_place.value().slot);
    read(kBias, job_.epilogue.bias);
    read(kResidual, job_.epilogue.residual);
    return call;
  }

 private:
  std::optional<Descriptor> make_plan(cudnnHandle_t handle, const Geometry& sizes,
                                      const std::optional<std::string>& saved) const {
    try {
      if (!saved) return find_plan(handle, describe_graph(handle, sizes, job_), allow_tensor_cores_, job_.rank);
      return new_plan(handle)
          .set_array(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(*saved), saved->data())
          .finalize();
    } catch (const cudnn::Unsupported& refusal) {
      log_message(LogLevel::kDebug, fmt::format("{} for {}: {}", name(), sizes.describe(), refusal.what()));
      return saved ? make_plan(handle, sizes, std::nullopt) : std::nullopt;
    }
  }

  LibraryJob job_;
  bool allow_tensor_cores_;
};

void propose(const Request& request, Tactics& tactics) {
  if (!request.product->a_place) return;
  // Its engines that leave gaps between the result's pixels take twice as long, which is more than a copy costs.
  propose_library_tactics(
      request, LibraryResult::kDense, [](LibraryJob job) { return std::make_unique<CudnnTactic>(std::move(job)); },
      tactics);
}

bool supports(const Anchor& anchor) {
  if (!anchor.is(Op::kConv)) return false;
  const ProductForm& form = *anchor.product;
  return !form.is_depthwise() && form.sum_dtype == DType::kFloat32 && form.b.dtype == form.a.dtype &&
         form.convolution->window.rank() <= 3;
}

}  // namespace

extern const Family kCudnnFamily{
    .name = "cuDNN",
    .supports = supports,
    .propose = propose,
    .reads_strided = reads_image,
    .takes_epilogue = true,
    .describe_library = cudnn::describe_library,
};

}  // namespace camshaft::cuda
