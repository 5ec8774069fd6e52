#pragma once

#include <camshaft/context.h>

#include "engine/planned_engine.h"

namespace camshaft {

/// The memory of one sequence's state, on the device.
class StateStore {
 public:
  /// `step` is a step engine, and `context` one of its own.
  StateStore(const PlannedEngine& step, Context& context);

  /// One value for each part, or none. They have the types that the model declares.
  void load(std::span<const std::optional<Tensor>> values);
  /// On the host, and of the type that the model declares. Nothing before it has a value.
  std::optional<Tensor> read(size_t part, DType declared);

  /// Sets the state's places among the step's inputs, having made room for the step. `known` binds the other inputs'
  /// symbols.
  void fill_inputs(std::span<IoValue> inputs, Bindings known);
  /// Null unless the output is state.
  std::optional<Tensor> memory_for(int output, const Shape& shape);
  /// Moves on to the state after a step that has ended well.
  void advance(std::span<const IoValue> outputs);

 private:
  struct Memory {
    std::shared_ptr<void> block;
    size_t bytes = 0;
  };
  struct Held {
    std::optional<Tensor> value;  ///< A cache has its capacity as its shape.
    bool is_provisional = false;  ///< Its shape was guessed for a step that has yet to succeed.
    Memory memory;
    Memory spare;  ///< For the next value of one that is replaced.
  };

  Tensor tensor_in(Memory& memory, DType dtype, const Shape& shape, size_t wanted_bytes) const;
  Held allocate(const StatePart& part, const Shape& shape) const;
  Held resized(const StatePart& part, const Tensor& from, int64_t rows, int64_t capacity) const;
  Held first_value(const StatePart& part, const Bindings& known) const;

  const PlannedEngine& step_;
  const StateLayout& layout_;
  Context& context_;
  std::vector<Held> held_;
  Ints lengths_;
};

}  // namespace camshaft
