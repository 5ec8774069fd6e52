#pragma once

#include <span>
#include <vector>

#include "plan/tasks.h"
#include "runtime/held_value.h"

namespace camshaft {

/// Host memory that a GPU's kernels read and write directly, for a decoder's tokens and scores. A copy of so little
/// costs more in waiting than the bus costs a kernel. Only a run that ends by waiting for the device may use it.
class MappedPorts {
 public:
  explicit MappedPorts(const Program& program);

  /// Gives a device side to the small inputs that are on the host, and that few kernels read.
  void take_inputs(std::span<HeldValue> slots);
  /// Where the segment is to write an output that is wanted on the host, or null.
  void* memory_for(const Segment& segment, const Segment::Lasting& lasting, size_t bytes);
  /// Gives those outputs their host side, once the device has ended its work.
  void publish_outputs(std::span<HeldValue> slots) const;

 private:
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };
  void* at_least(Block& block, size_t bytes);

  Backend& backend_;
  const Slots& results_;
  std::vector<std::pair<Slot, Block>> inputs_;
  std::vector<Block> outputs_;
};

}  // namespace camshaft
