#include "tensorrt/execution.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "tensorrt/driver.h"

namespace camshaft::tensorrt {
namespace {

constexpr size_t kAlignment = 256;

bool varies(const Shape& shape) { return std::ranges::count(shape, -1) > 0; }
std::string text_of(const Shape& shape) { return fmt::format("({})", join(shape)); }

void require_addressable(const IoSpec& spec) {
  if (spec.is_sequence || spec.is_optional || spec.dtype == DType::kString) {
    throw Error(fmt::format("\"{}\" is {}, which has no address", spec.name, type_string(spec)),
                "run this model through Camshaft's own interface");
  }
}

}  // namespace

Execution::Execution(std::shared_ptr<BoundEngine> engine)
    : engine_(std::move(engine)), refit_count_(engine_->refit_count()), model_(engine_->engine()), context_(model_) {
  for (const BoundTensor& tensor : engine_->tensors()) slots_.push_back({.shape = tensor.shape});
}

void Execution::set_profile(int profile) {
  engine_->find_bounds(0, profile);
  profile_ = profile;
}

void Execution::set_input_shape(int index, const Shape& shape) {
  const BoundTensor& tensor = engine_->tensors().at(index);
  if (!tensor.is_input) throw Error(fmt::format("\"{}\" is not an input", tensor.name));
  const Shape declared = model_.inputs()[index].shape ? tensor.shape : Shape(shape.size(), -1);
  const Bounds* bounds = engine_->find_bounds(index, profile_);
  bool fits = shape.size() == (bounds != nullptr ? (*bounds)[0] : declared).size();
  for (size_t i = 0; fits && i < shape.size(); ++i) {
    fits = bounds != nullptr ? (*bounds)[0][i] <= shape[i] && shape[i] <= (*bounds)[2][i]
                             : shape[i] >= 0 && (declared[i] < 0 || declared[i] == shape[i]);
  }
  if (fits && slots_[index].shape == shape) return;
  // A program that ignores the failure must not run at the previous shape.
  slots_[index].shape = fits ? shape : Shape(std::max<size_t>(declared.size(), 1), -1);
  for (Slot& slot : slots_) slot.has_run = false;
  if (fits) return;
  const std::string allowed =
      bounds != nullptr ? text_of((*bounds)[0]) + " to " + text_of((*bounds)[2]) : text_of(declared);
  throw Error(fmt::format("\"{}\" cannot have the shape {}: expected {}", tensor.name, text_of(shape), allowed));
}

void Execution::set_values(int index, const Ints& values) {
  const BoundTensor& tensor = engine_->tensors().at(index);
  const Shape& shape = slots_[index].shape;
  if (!tensor.is_input || varies(shape) || element_count(shape) != std::ssize(values))
    throw Error(fmt::format("\"{}\" has the shape {}, and was given {}", tensor.name, text_of(shape), text_of(values)));
  slots_[index].values = tensor_of_ints(tensor.dtype, shape, values);
  for (Slot& slot : slots_) slot.has_run = false;
}

Shape Execution::output_shape(int index, const std::vector<Shape>& input_shapes) const {
  const Shape& declared = engine_->tensors()[index].shape;
  const int output = index - engine_->input_count();
  if ((model_.outputs()[output].shape && !varies(declared)) || std::ranges::any_of(input_shapes, varies))
    return declared;
  std::vector<Shape> shapes;
  for (int i = 0; i < engine_->input_count(); ++i) shapes.push_back(engine_->to_model(i, input_shapes[i], batch_));
  const std::optional<Shape> shape = model_.output_shapes(shapes)[output];
  return shape ? engine_->from_model(index, *shape) : declared;
}

Shape Execution::shape_of(int index) const {
  if (index < engine_->input_count() || slots_.at(index).has_run) return slots_.at(index).shape;
  std::vector<Shape> shapes;
  for (int i = 0; i < engine_->input_count(); ++i) shapes.push_back(slots_[i].shape);
  return output_shape(index, shapes);
}

Shape Execution::strides_of(int index) const {
  const Shape shape = engine_->to_model(index, shape_of(index), 1);
  Shape strides(shape.size(), 1);
  for (auto axis = std::ssize(shape) - 1; axis > 0; --axis) {
    // An extent that is not set yet counts as 2, which keeps the strides in the order of the format.
    strides[axis - 1] = strides[axis] * (shape[axis] < 0 ? 2 : shape[axis]);
  }
  return engine_->from_model(index, strides);
}

int64_t Execution::max_output_bytes(int index) const {
  const BoundTensor& tensor = engine_->tensors().at(index);
  if (tensor.is_input) throw Error(fmt::format("\"{}\" is not an output", tensor.name));
  std::vector<Shape> greatest;
  for (int i = 0; i < engine_->input_count(); ++i) {
    const Bounds* bounds = engine_->find_bounds(i, profile_);
    greatest.push_back(bounds != nullptr ? (*bounds)[2] : slots_[i].shape);
  }
  const Shape shape = output_shape(index, greatest);
  if (varies(shape)) return -1;
  return element_count(shape) * static_cast<int64_t>(size_of(tensor.dtype)) *
         std::max<int64_t>(engine_->notes().max_batch, 1);
}

std::vector<int> Execution::unshaped_inputs() const {
  std::vector<int> unshaped;
  for (int i = 0; i < engine_->input_count(); ++i) {
    if (varies(slots_[i].shape)) unshaped.push_back(i);
  }
  return unshaped;
}

void Execution::set_addresses(void* const* addresses) {
  if (addresses == nullptr) throw Error("the bindings are null");
  for (size_t i = 0; i < slots_.size(); ++i) slots_[i].address = addresses[i];
}

void Execution::set_allocator(int index, std::optional<OutputAllocator> allocator) {
  if (index < engine_->input_count())
    throw Error(fmt::format("\"{}\" is not an output", engine_->tensors().at(index).name));
  slots_.at(index).allocator = std::move(allocator);
}

std::vector<IoValue> Execution::inputs() const {
  std::vector<IoValue> values;
  values.reserve(engine_->input_count());
  for (int i = 0; i < engine_->input_count(); ++i) {
    const IoSpec& spec = model_.inputs()[i];
    const Slot& slot = slots_[i];
    require_addressable(spec);
    if (varies(slot.shape))
      throw Error(fmt::format("input \"{}\" has no valid shape yet", spec.name), "set its shape first");
    // Programs pass what the host reads in either kind of memory, depending on the version they were written for.
    const bool is_on_host = spec.is_read_on_host && !is_device_address(slot.address);
    values.emplace_back(slot.values ? *slot.values
                                    : Tensor(spec.dtype, engine_->to_model(i, slot.shape, batch_), slot.address,
                                             nullptr, is_on_host ? Device() : model_.device()));
  }
  return values;
}

void Execution::enqueue(void* stream, int64_t batch) {
  const int64_t most = engine_->notes().max_batch;
  if (most > 0 && (batch < 1 || batch > most))
    throw Error(fmt::format("the batch size is {}, and the engine takes 1 to {}", batch, most),
                "raise the builder's maximum");
  batch_ = batch;
  if (refit_count_ != engine_->refit_count()) {
    context_.synchronize();
    refit_count_ = engine_->refit_count();
    model_ = engine_->engine();
    context_ = Context(model_);
  }
  for (const IoSpec& output : model_.outputs()) require_addressable(output);
  const int first = engine_->input_count();
  const auto allocate = [&](int output, DType dtype, const Shape& shape) {
    const Slot& slot = slots_[first + output];
    const size_t bytes = element_count(shape) * size_of(dtype);
    void* const address = slot.allocator
                              ? slot.allocator->allocate(slot.address, std::max<size_t>(bytes, 1), kAlignment, stream)
                              : slot.address;
    if (address == nullptr && bytes > 0)
      throw Error(fmt::format("output \"{}\" has no address", model_.outputs()[output].name));
    return Tensor(dtype, shape, address, nullptr, model_.device());
  };
  const PluginInstances::Use use(plugins_);
  context_.set_stream(stream);
  const std::vector<IoValue> outputs = context_.run(inputs(), {.allocate = allocate});
  for (int i = first; i < std::ssize(slots_); ++i) {
    Slot& slot = slots_[i];
    slot.shape = engine_->from_model(i, outputs[i - first].tensor().shape());
    slot.has_run = true;
    if (slot.allocator) slot.allocator->notify_shape(slot.shape);
  }
}

void Execution::report_times(const std::function<void(const std::string&, float)>& report) {
  const PluginInstances::Use use(plugins_);
  for (const StepReport& step : context_.profile(inputs(), 1)) {
    if (step.kind != "view") report(layer_name_of(step), static_cast<float>(step.milliseconds));
  }
}

}  // namespace camshaft::tensorrt
