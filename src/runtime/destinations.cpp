#include "runtime/destinations.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "plan/tasks.h"

namespace camshaft {
namespace {

bool is_at(const HeldValue& value, const Tensor& tensor) {
  return (value.device && value.device->data == tensor.data()) || (value.host && value.host->data == tensor.data());
}

/// A second owner keeps the value's memory from being given away.
Tensor separate_copy(HeldValue value, bool to_host, Transfers& transfers) {
  return transfers.give_away(value, to_host);
}

}  // namespace

bool is_within_reach(const Tensor& tensor, Device device) {
  return tensor.device().is_cpu() || (tensor.device() == device && tensor.dtype() != DType::kString);
}

void Destinations::begin_run(std::span<const Tensor> inputs, const RunOptions& options) {
  inputs_.clear();
  if (options.allocate_output) {
    for (const Tensor& input : inputs) inputs_.emplace_back(input);
  }
  options_ = &options;
}

const Destinations::Destination& Destinations::of(int output, DType dtype, const Shape& shape) {
  Destination& destination = destinations_[output];
  if (destination.is_asked || !options_->allocate_output) return destination;
  destination.is_asked = true;
  std::optional<Tensor> given = options_->allocate_output(output, dtype, shape);
  if (!given) return destination;
  const ByteRange range(*given);
  check(output, *given, range, dtype, shape);
  destination.range = range;
  destination.overlaps_input =
      std::ranges::any_of(inputs_, [&](const ByteRange& input) { return input.overlaps(range); });
  destination.tensor = given->shape() == shape ? std::move(*given) : given->reshaped(shape);
  return destination;
}

void Destinations::check(int output, const Tensor& given, const ByteRange& range, DType dtype,
                         const Shape& shape) const {
  if (given.dtype() != dtype || given.element_count() != element_count(shape)) {
    throw Error(fmt::format("output {} is {}, but the memory given for it is {}", output, describe(dtype, shape),
                            describe(given.dtype(), given.shape())));
  }
  if (!is_within_reach(given, device_)) {
    throw Error(fmt::format("the memory given for output {} is on another device than the engine", output),
                "give host memory, or memory on the engine's device");
  }
  for (int other = 0; other < std::ssize(destinations_); ++other) {
    if (destinations_[other].range.overlaps(range)) {
      throw Error(fmt::format("the memory given for outputs {} and {} overlaps", std::min(other, output),
                              std::max(other, output)),
                  "give each output memory of its own");
    }
  }
}

std::vector<Tensor> Destinations::deliver(const Plan& plan, std::span<HeldValue> slots, Transfers& transfers) {
  const Slots& results = plan.main.results;
  for (int output = 0; output < std::ssize(results); ++output) {
    const HeldValue& value = slots[results[output]];
    const Destination& destination = of(output, value.dtype, value.shape);
    if (!destination.overlaps_input || is_at(value, *destination.tensor)) continue;
    // An output that is part of an input must leave before the input is written over.
    for (const Slot slot : results) {
      HeldValue& other = slots[slot];
      if (other.overlaps(destination.range)) other.hold(separate_copy(other, !other.device, transfers));
    }
  }

  std::vector<Tensor> outputs;
  outputs.reserve(results.size());
  for (size_t output = 0; output < results.size(); ++output) {
    HeldValue& value = slots[results[output]];
    if (std::optional<Tensor> given = std::exchange(destinations_[output], {}).tensor) {
      if (!is_at(value, *given)) transfers.copy(*given, value);
      outputs.push_back(std::move(*given));
    } else if (plan.slots[results[output]].constant != nullptr) {
      outputs.push_back(separate_copy(value, options_->outputs_on_host, transfers));
    } else {
      outputs.push_back(transfers.give_away(value, options_->outputs_on_host));
    }
  }
  return outputs;
}

void Destinations::abandon_run() { std::ranges::fill(destinations_, Destination()); }

}  // namespace camshaft
