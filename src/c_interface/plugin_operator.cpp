#include "c_interface/plugin_operator.h"

#include <fmt/format.h>

#include "c_interface/tensors.h"

namespace camshaft {
namespace {

constexpr const char* kRemedy = "give the custom operator inputs and attributes that it takes";

std::vector<CamshaftAttribute> export_attributes(const CustomAttributes& attributes, TensorExports& exports) {
  std::vector<CamshaftAttribute> exported;
  for (const auto& [name, value] : attributes) exported.push_back({name.c_str(), exports.add(value)});
  return exported;
}

std::string text_of(const char* cause) { return cause != nullptr ? cause : "the plugin gave no reason"; }

/// Serves one call of an operator's `infer`. No exception may cross the plugin's frames, so the first is kept for
/// later.
class InferenceHost : CamshaftInference {
 public:
  explicit InferenceHost(const CustomSignature& signature)
      : CamshaftInference{.number = serve<&InferenceHost::add_number>,
                          .combine = serve<&InferenceHost::add_combination>,
                          .is_number = serve<&InferenceHost::read_number>,
                          .set_output = serve<&InferenceHost::record_output>,
                          .set_workspace_bytes = serve<&InferenceHost::record_workspace>,
                          .require = serve<&InferenceHost::record_requirement>,
                          .fail = serve<&InferenceHost::record_failure>},
        attributes_(export_attributes(signature.attributes, exports_)),
        outputs_(signature.output_count) {
    for (const std::optional<Type>& input : signature.inputs)
      inputs_.push_back(input ? export_type(*input) : CamshaftType{});
    attributes = attributes_.data();
    attribute_count = attributes_.size();
    inputs = inputs_.data();
    input_count = inputs_.size();
    output_count = outputs_.size();
  }

  CustomInference run(void (*infer)(CamshaftInference*)) && {
    infer(this);
    if (failure_) std::rethrow_exception(failure_);
    for (const std::optional<Type>& output : outputs_) {
      if (!output)
        throw Error(fmt::format("the operator gave no type for output {}", inferred_.outputs.size()), kRemedy);
      inferred_.outputs.push_back(*output);
    }
    return std::move(inferred_);
  }

 private:
  template <auto kMethod, class Result, class... Arguments>
  static Result serve(CamshaftInference* raw, Arguments... arguments) noexcept {
    auto* self = static_cast<InferenceHost*>(raw);
    try {
      return (self->*kMethod)(arguments...);
    } catch (...) {
      if (!self->failure_) self->failure_ = std::current_exception();
      return Result();
    }
  }

  CamshaftDim handle_of(Dim dim) {
    dims_.push_back(std::move(dim));
    return static_cast<CamshaftDim>(dims_.size() - 1);
  }
  Dim dim_at(CamshaftDim handle) const {
    if (handle >= 0 && handle < std::ssize(dims_)) return dims_[handle];
    throw Error("the plugin used a CamshaftDim that it was not given", "make a number into one with number()");
  }
  CamshaftType export_type(const Type& type) {
    std::vector<CamshaftDim>& handles = input_dims_.emplace_back();
    for (const Dim& dim : type.dims) handles.push_back(handle_of(dim));
    return {static_cast<int32_t>(type.dtype), type.rank(), handles.data()};
  }

  CamshaftDim add_number(int64_t value) { return handle_of(value); }
  CamshaftDim add_combination(int32_t operation, CamshaftDim first, CamshaftDim second) {
    const Dim a = dim_at(first);
    const Dim b = dim_at(second);
    switch (operation) {
      case CAMSHAFT_DIM_ADD: return handle_of(a + b);
      case CAMSHAFT_DIM_SUBTRACT: return handle_of(a - b);
      case CAMSHAFT_DIM_MULTIPLY: return handle_of(a * b);
      case CAMSHAFT_DIM_DIVIDE:
        inferred_.requirements.push_back({less(0, b), "an extent is divided by a number that is not positive"});
        return handle_of(a / b);
      case CAMSHAFT_DIM_MIN: return handle_of(min(a, b));
      case CAMSHAFT_DIM_MAX: return handle_of(max(a, b));
      case CAMSHAFT_DIM_EQUAL: return handle_of(equal(a, b));
      case CAMSHAFT_DIM_LESS_EQUAL: return handle_of(less_equal(a, b));
      default: throw Error(fmt::format("the plugin asked for operation {}", operation), "use a CAMSHAFT_DIM constant");
    }
  }
  int read_number(CamshaftDim handle, int64_t* value) {
    const std::optional<int64_t> known = dim_at(handle).constant();
    if (known && value != nullptr) *value = *known;
    return known ? 1 : 0;
  }
  void record_output(size_t output, CamshaftType type) {
    if (output >= outputs_.size())
      throw Error(fmt::format("the operator gives an output {}, which the node lacks", output), kRemedy);
    Type& recorded = outputs_[output].emplace(Type{dtype_from_c(type.dtype), {}});
    for (int axis = 0; axis < type.rank; ++axis) recorded.dims.push_back(dim_at(type.dims[axis]));
  }
  void record_workspace(CamshaftDim bytes) { inferred_.workspace_bytes = dim_at(bytes); }
  void record_requirement(CamshaftDim condition, const char* cause) {
    inferred_.requirements.push_back({dim_at(condition), text_of(cause)});
  }
  void record_failure(const char* cause) {
    if (!failure_) failure_ = std::make_exception_ptr(Error(text_of(cause), kRemedy));
  }

  TensorExports exports_;
  std::vector<CamshaftAttribute> attributes_;
  Dims dims_;
  std::deque<std::vector<CamshaftDim>> input_dims_;
  std::vector<CamshaftType> inputs_;
  std::vector<std::optional<Type>> outputs_;
  CustomInference inferred_;
  std::exception_ptr failure_;
};

struct CallHost : CamshaftCall {
  std::optional<std::string> failure;
};

void run_kernel(void (*kernel)(CamshaftCall*), const CustomCall& call) {
  TensorExports exports;
  const std::vector<CamshaftAttribute> attributes = export_attributes(call.attributes, exports);
  std::vector<CamshaftTensor> inputs;
  std::vector<CamshaftTensor> outputs;
  for (const std::optional<Tensor>& input : call.inputs)
    inputs.push_back(input ? exports.add(*input) : CamshaftTensor{});
  for (const Tensor& output : call.outputs) outputs.push_back(exports.add(output));
  CallHost host{
      {.attributes = attributes.data(),
       .attribute_count = attributes.size(),
       .inputs = inputs.data(),
       .input_count = inputs.size(),
       .outputs = outputs.data(),
       .output_count = outputs.size(),
       .workspace = call.workspace.data(),
       .workspace_bytes = call.workspace.size_bytes(),
       .stream = call.stream,
       .fail = [](CamshaftCall* raw, const char* cause) { static_cast<CallHost*>(raw)->failure = text_of(cause); }},
      {}};
  kernel(&host);
  if (host.failure) throw Error(*host.failure, kRemedy);
}

}  // namespace

CustomOperator adapt_plugin_operator(const CamshaftOperator& raw, const std::string& library) {
  if (raw.name == nullptr || raw.infer == nullptr || (raw.run_cpu == nullptr && raw.run_cuda == nullptr)) {
    throw Error(fmt::format("{} has an incomplete operator", library),
                "give each a name, an infer function and a kernel");
  }
  CustomOperator custom{
      .domain = raw.domain != nullptr ? raw.domain : "", .name = raw.name, .version = raw.version, .provider = library};
  custom.infer = [raw](const CustomSignature& signature) { return InferenceHost(signature).run(raw.infer); };
  if (raw.run_cpu != nullptr) custom.run_cpu = [raw](const CustomCall& call) { run_kernel(raw.run_cpu, call); };
  if (raw.run_cuda != nullptr) custom.run_cuda = [raw](const CustomCall& call) { run_kernel(raw.run_cuda, call); };
  return custom;
}

}  // namespace camshaft
