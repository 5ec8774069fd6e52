#include "fused_node.h"

#include <camshaft/error.h>
#include <fmt/format.h>

#include <algorithm>

namespace camshaft::ort {
namespace {

std::vector<size_t> positions_of(const std::vector<IoSpec>& specs, const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<size_t> positions;
  for (const IoSpec& spec : specs) {
    const auto found = std::ranges::find(values, spec.name, &Ort::ConstValueInfo::GetName);
    if (found == values.end()) {
      throw Error(fmt::format("ONNX Runtime does not pass \"{}\" to the nodes that Camshaft took", spec.name),
                  "name the operator that uses it in trt_op_types_to_exclude");
    }
    positions.push_back(found - values.begin());
  }
  return positions;
}

/// The same elements, which ONNX Runtime keeps either on the host or on `device`.
Tensor view_of(Ort::ConstValue value, Device device) {
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const bool is_on_host = value.GetTensorMemoryInfo().GetDeviceType() == OrtMemoryInfoDeviceType_CPU;
  return {dtype_numbered(info.GetElementType()).value(), info.GetShape(), const_cast<void*>(value.GetTensorRawData()),
          nullptr, is_on_host ? Device{} : device};
}

}  // namespace

FusedNode::FusedNode(Engine engine, Ort::ConstNode node, void* stream)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
      engine_(std::move(engine)),
      stream_(stream),
      input_positions_(positions_of(engine_.inputs(), node.GetInputs())),
      output_positions_(positions_of(engine_.outputs(), node.GetOutputs())) {
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* call) {
    return guarded([&] { static_cast<FusedNode*>(self)->compute(Ort::KernelContext(call)); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

void FusedNode::compute(Ort::KernelContext call) {
  Context context = take_context();
  run(context, call);
  const std::lock_guard lock(mutex_);
  idle_contexts_.push_back(std::move(context));
}

void FusedNode::run(Context& context, Ort::KernelContext call) const {
  // ONNX Runtime has a stream only if another provider on this GPU made one, and then the inputs come from it.
  void* const shared_stream = engine_.device().is_cpu() ? nullptr : call.GetGPUComputeStream();
  context.set_stream(shared_stream != nullptr ? shared_stream : stream_);

  std::vector<IoValue> inputs;
  inputs.reserve(input_positions_.size());
  for (const size_t position : input_positions_)
    inputs.emplace_back(view_of(call.GetInput(position), engine_.device()));

  const auto allocate = [&](int output, DType dtype, const Shape& shape) {
    const Ort::UnownedValue value = call.GetOutput(output_positions_[output], shape);
    Tensor tensor = view_of(Ort::ConstValue(value), engine_.device());
    if (tensor.dtype() != dtype) {
      throw Error(fmt::format("\"{}\" is {} to Camshaft and {} to ONNX Runtime", engine_.outputs()[output].name,
                              name_of(dtype), name_of(tensor.dtype())),
                  "check the model with onnx.checker");
    }
    return tensor;
  };
  context.run(inputs, {.allocate = allocate});
  // This provider does not take part in ONNX Runtime's ordering of streams, so the outputs must be complete.
  context.synchronize();
}

Context FusedNode::take_context() {
  const std::lock_guard lock(mutex_);
  if (idle_contexts_.empty()) return Context(engine_);
  Context context = std::move(idle_contexts_.back());
  idle_contexts_.pop_back();
  return context;
}

}  // namespace camshaft::ort
