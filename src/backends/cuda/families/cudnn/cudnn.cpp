// Convolutions on cuDNN.
#include <algorithm>
#include <utility>

#include "backends/cuda/families/cudnn/cudnn_plan.h"
#include "backends/cuda/families/family.h"
#include "backends/cuda/tactics/library_tactics.h"
#include "base/dtypes.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

using cudnn::Descriptor;
using cudnn::library_type;

enum Uid : int64_t { kInput = 1, kWeights, kOutput, kBias, kResidual, kFirstVirtual };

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
  return cudnn::tensor(uid, library_type(dtype), shape, strides)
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
std::vector<Descriptor> describe_graph(const Geometry& sizes, const LibraryJob& job) {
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
    std::vector operands{std::exchange(current, next_tensor())};
    if (other) operands.push_back(*other);
    operations.push_back(cudnn::pointwise_operation(cudnn::pointwise(mode).finalize(), operands, current));
  };
  Ints bias_shape(sizes.output.size(), 1);
  bias_shape.back() = sizes.output.back();
  if (epilogue.residual) append(CUDNN_POINTWISE_ADD, describe_tensor(kResidual, dtype, sizes.output));
  if (epilogue.bias) append(CUDNN_POINTWISE_ADD, describe_tensor(kBias, dtype, bias_shape));
  if (epilogue.relu) append(CUDNN_POINTWISE_RELU_FWD, std::nullopt);
  return operations;
}

struct CudnnCall : cudnn::PlanCall {
  using PlanCall::PlanCall;

  void enqueue(Queue& queue, const Buffers& buffers) const override {
    std::vector<void*> pointers{pointer_to(buffers.outputs.front())};
    pointers.push_back(pointer_to(buffers.inputs[image_slot] + image_offset_bytes));
    for (const int slot : slots) pointers.push_back(pointer_to(buffers.inputs[slot]));
    execute(queue, uids, pointers, buffers);
  }

  Ints uids{kOutput, kInput};
  int image_slot = 0;
  int64_t image_offset_bytes = 0;
  std::vector<int> slots;  ///< Of the inputs that go with the further uids.
};

class CudnnTactic : public Tactic {
 public:
  explicit CudnnTactic(LibraryJob job)
      : job_(std::move(job)), allow_tensor_cores_(job_.product->allows_tf32 || is_half(job_.product->a.dtype)) {}

  std::string name() const override {
    return fmt::format("cuDNN{} #{}", job_.epilogue.is_empty() ? "" : "-fused", job_.rank);
  }

  std::unique_ptr<TacticCall> prepare(const Gpu& gpu, const Bindings& bindings, PlanCache& cache) const override {
    const std::optional<Geometry> sizes = geometry_of(job_, bindings);
    if (!sizes) return nullptr;
    const std::string problem =
        fmt::format("{} {}>{} {} {} {}", sizes->describe(), name_of(job_.product->a.dtype), name_of(job_.result.dtype),
                    job_.epilogue.bias.has_value(), job_.epilogue.residual.has_value(), job_.epilogue.relu);
    std::optional<cudnn::Plan> plan =
        cudnn::find_plan(gpu, cache, problem, [&] { return describe_graph(*sizes, job_); },
                         {.rank = job_.rank, .allows_tensor_cores = allow_tensor_cores_});
    if (!plan) return nullptr;

    auto call = std::make_unique<CudnnCall>(*std::move(plan));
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
