#include "runtime/mapped_ports.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace camshaft {
namespace {

constexpr size_t kMostInputBytes = 256;
constexpr size_t kMostOutputBytes = size_t{1} << 20;
/// Each waits for the bus, which takes about a third as long as a copy would.
constexpr int64_t kMostReaders = 3;

int64_t count_readers(const Segment& segment, int buffer) {
  return std::ranges::count_if(segment.calls, [&](const Segment::Call& call) {
    return std::ranges::count(call.inputs, buffer, &Segment::Place::buffer) > 0;
  });
}

int64_t count_readers(const GraphPlan& graph, Slot slot) {
  int64_t readers = 0;
  for (const Task& task : graph.tasks) {
    const auto* segment = std::get_if<Segment>(&task.work);
    if (segment == nullptr) continue;
    const auto imported = std::ranges::find(segment->imports, slot, &Segment::Import::slot);
    if (imported != segment->imports.end()) readers += count_readers(*segment, imported->buffer);
  }
  return readers;
}

}  // namespace

MappedPorts::MappedPorts(const Program& program)
    : backend_(program.backend()), results_(program.plan().main.results), outputs_(results_.size()) {
  for (const Slot slot : program.plan().main.parameters) {
    const int64_t readers = count_readers(program.plan().main, slot);
    if (readers > 0 && readers <= kMostReaders) inputs_.emplace_back(slot, Block());
  }
}

void MappedPorts::take_inputs(std::span<HeldValue> slots) {
  for (auto& [slot, block] : inputs_) {
    HeldValue& value = slots[slot];
    if (value.device || !value.host || value.bytes == 0 || value.bytes > kMostInputBytes) continue;
    value.device = Memory{std::memcpy(at_least(block, kMostInputBytes), value.host->data, value.bytes), nullptr};
  }
}

void* MappedPorts::memory_for(const Segment& segment, const Segment::Lasting& lasting, size_t bytes) {
  if (bytes == 0 || bytes > kMostOutputBytes || count_readers(segment, lasting.buffer) > 0) return nullptr;
  return at_least(outputs_[lasting.output], bytes);
}

void MappedPorts::publish_outputs(std::span<HeldValue> slots) const {
  for (size_t output = 0; output < outputs_.size(); ++output) {
    HeldValue& value = slots[results_[output]];
    if (value.device && !value.host && value.device->data == outputs_[output].memory.get()) value.host = value.device;
  }
}

void* MappedPorts::at_least(Block& block, size_t bytes) {
  if (block.bytes < bytes) block = {backend_.allocate_mapped(std::bit_ceil(bytes)), std::bit_ceil(bytes)};
  return block.memory.get();
}

}  // namespace camshaft
