#include "engine/state_store.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/rounding.h"
#include "reference/routines.h"
#include "runtime/segment_instance.h"

namespace camshaft {
namespace {

constexpr int64_t kCapacityStep = 64;

/// Growing by half at a time, a row is moved twice on average.
int64_t capacity_for(int64_t rows) { return round_up(rows + rows / 2 + 1, kCapacityStep); }

Tensor converted(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype ? tensor : reference::map(ScalarFunction::kIdentity, {&tensor, 1}, dtype);
}

/// Copies the first `rows` along `axis`, between tensors that differ only in that extent.
void copy_rows(Context& context, const Tensor& from, const Tensor& to, int axis, int64_t rows) {
  const std::span<const int64_t> shape = from.shape();
  const int64_t row_elements = element_count(shape.subspan(axis + 1));
  const auto run = [&](const Tensor& whole, int64_t number) {
    const int64_t first = number * whole.shape()[axis] * row_elements;
    return Tensor(whole.dtype(), {rows * row_elements},
                  static_cast<std::byte*>(whole.data()) + first * size_of(whole.dtype()), nullptr, whole.device());
  };
  for (int64_t number = 0; rows > 0 && number < element_count(shape.first(axis)); ++number)
    context.copy(run(from, number), run(to, number));
}

}  // namespace

StateStore::StateStore(const PlannedEngine& step, Context& context)
    : step_(step),
      layout_(step.state_layout()),
      context_(context),
      held_(layout_.parts.size()),
      lengths_(layout_.lengths.size()) {}

Tensor StateStore::tensor_in(Memory& memory, DType dtype, const Shape& shape, size_t wanted_bytes) const {
  if (!memory.block || memory.bytes < bytes_of(dtype, shape)) {
    memory = {step_.backend().allocate(std::max<size_t>(wanted_bytes, 1)), wanted_bytes};
  }
  return {dtype, shape, memory.block.get(), memory.block, step_.backend().device()};
}

StateStore::Held StateStore::allocate(const StatePart& part, const Shape& shape) const {
  Held held;
  held.value = tensor_in(held.memory, part.stored, shape, bytes_of(part.stored, shape));
  return held;
}

StateStore::Held StateStore::resized(const StatePart& part, const Tensor& from, int64_t rows, int64_t capacity) const {
  Shape shape = from.shape();
  shape[part.axis] = capacity;
  Held held = allocate(part, shape);
  if (part.reads_spare_rows) context_.copy(zero_tensor(part.stored, shape), *held.value);
  copy_rows(context_, from, *held.value, part.axis, rows);
  context_.synchronize();  // `from` is about to be freed.
  return held;
}

StateStore::Held StateStore::first_value(const StatePart& part, const Bindings& known) const {
  const Port& port = step_.model().inputs[part.input];
  Shape shape;
  for (const Dim& dim : part.first_dims)
    shape.push_back(known.can_evaluate(dim) ? std::max<int64_t>(known.evaluate(dim), 0) : 0);
  if (part.kind == StatePart::Kind::kHeld) {
    throw Error(fmt::format("the state \"{}\" has no value, and no step gives it one", port.name),
                "give it when the sequence starts, or to reset");
  }
  Held held = allocate(part, shape);
  context_.copy(zero_tensor(part.stored, shape), *held.value);
  return held;
}

void StateStore::load(std::span<const std::optional<Tensor>> values) {
  std::vector<Held> held(values.size());
  Ints lengths(lengths_.size(), -1);
  for (size_t i = 0; i < values.size(); ++i) {
    const StatePart& part = layout_.parts[i];
    const int64_t rows = values[i] && part.length >= 0 ? values[i]->shape()[part.axis] : 0;
    if (part.length >= 0 && lengths[part.length] >= 0 && lengths[part.length] != rows) {
      throw Error(fmt::format("the state \"{}\" has {} past positions, and the caches before it have {}",
                              step_.model().inputs[part.input].name, rows, lengths[part.length]),
                  "give every cache, each with the same length");
    }
    if (part.length >= 0) lengths[part.length] = rows;
    if (!values[i]) continue;
    const Tensor value =
        values[i]->dtype() == part.stored ? *values[i] : converted(context_.to_host(*values[i]), part.stored);
    held[i] = part.length >= 0 ? resized(part, value, rows, capacity_for(rows)) : allocate(part, value.shape());
    if (part.length < 0) context_.copy(value, *held[i].value);
  }
  context_.synchronize();
  held_ = std::move(held);
  lengths_ = std::move(lengths);
}

std::optional<Tensor> StateStore::read(size_t part, DType declared) {
  const Held& held = held_[part];
  if (!held.value || held.is_provisional) return std::nullopt;
  const StatePart& layout = layout_.parts[part];
  Shape shape = held.value->shape();
  if (layout.length >= 0) shape[layout.axis] = lengths_[layout.length];
  const Tensor copy(layout.stored, shape);
  layout.length >= 0 ? copy_rows(context_, *held.value, copy, layout.axis, shape[layout.axis])
                     : context_.copy(*held.value, copy);
  return converted(copy, declared);
}

void StateStore::fill_inputs(std::span<IoValue> inputs, Bindings known) {
  for (size_t i = 0; i < held_.size(); ++i) {
    if (held_[i].value && !held_[i].is_provisional) continue;
    held_[i] = first_value(layout_.parts[i], known);
    held_[i].is_provisional = true;
  }
  for (size_t i = 0; i < lengths_.size(); ++i) {
    known.bind(layout_.lengths[i].rows, lengths_[i]);
    inputs[inputs.size() - lengths_.size() + i] =
        Tensor(DType::kFloat32, {lengths_[i], 0}, nullptr, nullptr, step_.backend().device());
  }
  // Caches of one length have one capacity, even if memory ran out while they were last being enlarged.
  Ints capacities(lengths_.size());
  for (size_t i = 0; i < held_.size(); ++i) {
    const StatePart& part = layout_.parts[i];
    if (part.length >= 0)
      capacities[part.length] = std::max(capacities[part.length], held_[i].value->shape()[part.axis]);
  }
  for (size_t i = 0; i < lengths_.size(); ++i) {
    const Dim& growth = layout_.lengths[i].growth;
    const int64_t needed = lengths_[i] + (known.can_evaluate(growth) ? known.evaluate(growth) : 0);
    if (needed > capacities[i]) capacities[i] = capacity_for(needed);
  }
  for (size_t i = 0; i < held_.size(); ++i) {
    const StatePart& part = layout_.parts[i];
    Held& held = held_[i];
    if (part.length >= 0 && held.value->shape()[part.axis] != capacities[part.length]) {
      Held larger = resized(part, *held.value, lengths_[part.length], capacities[part.length]);
      larger.is_provisional = held.is_provisional;
      held = std::move(larger);
    }
    inputs[part.input] = *held.value;
  }
}

std::optional<Tensor> StateStore::memory_for(int output, const Shape& shape) {
  if (output >= std::ssize(step_.outputs()) - std::ssize(lengths_)) {
    return Tensor(DType::kFloat32, shape, nullptr, nullptr, step_.backend().device());
  }
  const auto part = std::ranges::find(layout_.parts, output, &StatePart::output);
  if (part == layout_.parts.end()) return std::nullopt;
  Held& held = held_[part - layout_.parts.begin()];
  if (part->kind == StatePart::Kind::kUpdated) return held.value;
  const size_t bytes = bytes_of(part->stored, shape);
  return tensor_in(held.spare, part->stored, shape, bytes > held.value->size_bytes() ? 2 * bytes : bytes);
}

void StateStore::advance(std::span<const IoValue> outputs) {
  for (size_t i = 0; i < held_.size(); ++i) {
    held_[i].is_provisional = false;
    if (layout_.parts[i].kind != StatePart::Kind::kReplaced) continue;
    held_[i].value = outputs[layout_.parts[i].output].tensor();
    std::swap(held_[i].memory, held_[i].spare);
  }
  const std::span<const IoValue> lengths = outputs.last(lengths_.size());
  std::ranges::transform(lengths, lengths_.begin(), [](const IoValue& empty) { return empty.tensor().shape()[0]; });
}

}  // namespace camshaft
