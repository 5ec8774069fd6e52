// Writing a plugin in C++17: shapes as formulas, typed access to tensors and attributes, and errors as exceptions.
// It is all inline, so the plugin still speaks only the C interface. examples/plugin shows it in use.
#pragma once

#include <camshaft/plugin.h>

#include <iterator>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace camshaft::plugin {

/// The element type of a C++ type. Half types, which C++17 lacks, are reached through Tensor::raw().
template <class T>
constexpr int32_t dtype_of() {
  if constexpr (std::is_same_v<T, float>) return CAMSHAFT_FLOAT32;
  if constexpr (std::is_same_v<T, double>) return CAMSHAFT_FLOAT64;
  if constexpr (std::is_same_v<T, bool>) return CAMSHAFT_BOOL;
  if constexpr (std::is_same_v<T, CamshaftString>) return CAMSHAFT_STRING;
  if constexpr (std::is_integral_v<T>) {
    if (sizeof(T) == 1) return std::is_signed_v<T> ? CAMSHAFT_INT8 : CAMSHAFT_UINT8;
    if (sizeof(T) == 2) return std::is_signed_v<T> ? CAMSHAFT_INT16 : CAMSHAFT_UINT16;
    if (sizeof(T) == 4) return std::is_signed_v<T> ? CAMSHAFT_INT32 : CAMSHAFT_UINT32;
    return std::is_signed_v<T> ? CAMSHAFT_INT64 : CAMSHAFT_UINT64;
  }
  return CAMSHAFT_ABSENT;
}

class Tensor {
 public:
  explicit Tensor(const CamshaftTensor& tensor) : tensor_(tensor) {}

  const CamshaftTensor& raw() const { return tensor_; }
  int rank() const { return tensor_.rank; }
  /// A negative axis counts from the end.
  int64_t extent(int axis) const {
    if (axis < -rank() || axis >= rank()) throw std::out_of_range("a tensor has no axis " + std::to_string(axis));
    return tensor_.shape[axis < 0 ? axis + rank() : axis];
  }
  int64_t element_count() const {
    int64_t count = 1;
    for (int axis = 0; axis < rank(); ++axis) count *= extent(axis);
    return count;
  }
  /// Fails unless the elements are of type T.
  template <class T>
  T* data() const {
    if (tensor_.dtype != dtype_of<std::remove_const_t<T>>()) throw std::invalid_argument("a tensor is of another type");
    return static_cast<T*>(tensor_.data);
  }

 private:
  CamshaftTensor tensor_;
};

/// The node's attributes. Each accessor fails if the attribute is absent or of another kind.
class Attributes {
 public:
  Attributes(const CamshaftAttribute* attributes, size_t count) : attributes_(attributes), count_(count) {}

  bool has(const std::string& name) const { return find(name) != nullptr; }
  Tensor tensor(const std::string& name) const {
    if (!has(name)) throw std::invalid_argument("the attribute \"" + name + "\" is missing");
    return Tensor(*find(name));
  }
  int64_t integer(const std::string& name) const { return single<int64_t>(name, "an integer"); }
  float real(const std::string& name) const { return single<float>(name, "a float"); }
  std::string text(const std::string& name) const {
    const auto string = single<CamshaftString>(name, "a string");
    return {string.data, string.size};
  }

 private:
  const CamshaftTensor* find(const std::string& name) const {
    for (size_t i = 0; i < count_; ++i) {
      if (name == attributes_[i].name) return &attributes_[i].value;
    }
    return nullptr;
  }
  template <class T>
  T single(const std::string& name, const char* kind) const {
    const Tensor value = tensor(name);
    if (value.raw().dtype != dtype_of<T>() || value.element_count() != 1) {
      throw std::invalid_argument("the attribute \"" + name + "\" is not " + kind);
    }
    return *value.data<T>();
  }

  const CamshaftAttribute* attributes_;
  size_t count_;
};

/// An extent, or a condition on extents, that may depend on the engine's input shapes.
class Dim {
 public:
  Dim(int64_t number) : number_(number) {}  // NOLINT(google-explicit-constructor): a number is a Dim.
  Dim(CamshaftInference* inference, CamshaftDim handle) : inference_(inference), handle_(handle) {}

  CamshaftDim handle_in(CamshaftInference* inference) const {
    return inference_ != nullptr ? handle_ : inference->number(inference, number_);
  }

  // At least one operand must come from an input's shape or from Inference::number().
  friend Dim operator+(const Dim& a, const Dim& b) { return combine(CAMSHAFT_DIM_ADD, a, b); }
  friend Dim operator-(const Dim& a, const Dim& b) { return combine(CAMSHAFT_DIM_SUBTRACT, a, b); }
  friend Dim operator*(const Dim& a, const Dim& b) { return combine(CAMSHAFT_DIM_MULTIPLY, a, b); }
  friend Dim operator/(const Dim& a, const Dim& b) { return combine(CAMSHAFT_DIM_DIVIDE, a, b); }
  friend Dim min(const Dim& a, const Dim& b) { return combine(CAMSHAFT_DIM_MIN, a, b); }
  friend Dim max(const Dim& a, const Dim& b) { return combine(CAMSHAFT_DIM_MAX, a, b); }
  friend Dim equal(const Dim& a, const Dim& b) { return combine(CAMSHAFT_DIM_EQUAL, a, b); }
  friend Dim less_equal(const Dim& a, const Dim& b) { return combine(CAMSHAFT_DIM_LESS_EQUAL, a, b); }

 private:
  static Dim combine(int32_t operation, const Dim& a, const Dim& b) {
    CamshaftInference* inference = a.inference_ != nullptr ? a.inference_ : b.inference_;
    if (inference == nullptr) throw std::logic_error("neither Dim comes from an input or from Inference::number()");
    return {inference, inference->combine(inference, operation, a.handle_in(inference), b.handle_in(inference))};
  }

  CamshaftInference* inference_ = nullptr;
  CamshaftDim handle_ = 0;
  int64_t number_ = 0;
};

struct Type {
  int32_t dtype = CAMSHAFT_ABSENT;
  std::vector<Dim> dims;
};

/// See CamshaftInference.
class Inference {
 public:
  explicit Inference(CamshaftInference* raw) : raw_(raw) {}

  Attributes attributes() const { return {raw_->attributes, raw_->attribute_count}; }
  bool has_input(size_t i) const { return i < raw_->input_count && raw_->inputs[i].dtype != CAMSHAFT_ABSENT; }
  Type input(size_t i) const {
    if (!has_input(i)) throw std::invalid_argument("input " + std::to_string(i) + " is missing");
    Type type{raw_->inputs[i].dtype, {}};
    for (int axis = 0; axis < raw_->inputs[i].rank; ++axis) type.dims.emplace_back(raw_, raw_->inputs[i].dims[axis]);
    return type;
  }
  size_t output_count() const { return raw_->output_count; }

  Dim number(int64_t value) const { return {raw_, raw_->number(raw_, value)}; }
  Dim element_count(const Type& type) const {
    Dim count = number(1);
    for (const Dim& dim : type.dims) count = count * dim;
    return count;
  }

  void set_output(size_t i, const Type& type) const {
    std::vector<CamshaftDim> dims;
    for (const Dim& dim : type.dims) dims.push_back(dim.handle_in(raw_));
    raw_->set_output(raw_, i, {type.dtype, static_cast<int32_t>(dims.size()), dims.data()});
  }
  void set_workspace_bytes(const Dim& bytes) const { raw_->set_workspace_bytes(raw_, bytes.handle_in(raw_)); }
  void require(const Dim& condition, const std::string& cause) const {
    raw_->require(raw_, condition.handle_in(raw_), cause.c_str());
  }

 private:
  CamshaftInference* raw_;
};

/// See CamshaftCall.
class Call {
 public:
  explicit Call(CamshaftCall* raw) : raw_(raw) {}

  Attributes attributes() const { return {raw_->attributes, raw_->attribute_count}; }
  bool has_input(size_t i) const { return i < raw_->input_count && raw_->inputs[i].dtype != CAMSHAFT_ABSENT; }
  Tensor input(size_t i) const {
    if (!has_input(i)) throw std::invalid_argument("input " + std::to_string(i) + " is missing");
    return Tensor(raw_->inputs[i]);
  }
  size_t output_count() const { return raw_->output_count; }
  Tensor output(size_t i) const {
    if (i >= output_count()) throw std::invalid_argument("output " + std::to_string(i) + " is missing");
    return Tensor(raw_->outputs[i]);
  }
  void* workspace() const { return raw_->workspace; }
  void* stream() const { return raw_->stream; }

 private:
  CamshaftCall* raw_;
};

/// `kFunction` under the C interface, which reports what it throws.
template <class View, auto kFunction, class Raw>
void call_and_report(Raw* raw) noexcept {
  try {
    kFunction(View(raw));
  } catch (const std::exception& error) {
    raw->fail(raw, error.what());
  } catch (...) {
    raw->fail(raw, "the plugin threw an exception of an unknown type");
  }
}

/// kInfer takes a const Inference&, and the kernels a const Call&. A kernel that there is not is nullptr.
template <auto kInfer, auto kRunCpu, auto kRunCuda = nullptr>
constexpr CamshaftOperator make_operator(const char* domain, const char* name, int32_t version = 1) {
  CamshaftOperator result{domain, name, version, call_and_report<Inference, kInfer>, nullptr, nullptr};
  if constexpr (!std::is_null_pointer_v<decltype(kRunCpu)>) result.run_cpu = call_and_report<Call, kRunCpu>;
  if constexpr (!std::is_null_pointer_v<decltype(kRunCuda)>) result.run_cuda = call_and_report<Call, kRunCuda>;
  return result;
}

}  // namespace camshaft::plugin

/// Defines the library's entry point, given one make_operator() for each of its operators.
#define CAMSHAFT_PLUGIN(...)                                                                     \
  const CamshaftPlugin* camshaft_plugin() {                                                      \
    static const CamshaftOperator kOperators[] = {__VA_ARGS__};                                  \
    static const CamshaftPlugin kPlugin{CAMSHAFT_PLUGIN_ABI, kOperators, std::size(kOperators)}; \
    return &kPlugin;                                                                             \
  }
