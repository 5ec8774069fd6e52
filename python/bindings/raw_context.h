#pragma once

#include <camshaft/context.h>

#include <cstdint>
#include <tuple>
#include <vector>

#include "held_engine.h"
#include "python.h"

namespace camshaft::python {

/// A context that runs on bare addresses, as camshaft.compat.tensorrt must. Nothing can check that they are valid.
class RawContext {
 public:
  /// An address, a shape, and whether the address is in the engine's device memory and not the host's.
  using Input = std::tuple<uintptr_t, Shape, bool>;

  explicit RawContext(const Engine& engine) : engine_(engine), context_(engine) {}
  RawContext(RawContext&&) = default;

  /// Each output is an address in device memory, or a callable that gives one for a number of bytes. It enqueues the
  /// run, and gives the outputs' shapes.
  std::vector<Shape> run(const std::vector<Input>& inputs, const nb::list& outputs, uintptr_t stream);
  void synchronize();

 private:
  HeldEngine engine_;
  Context context_;
};

void bind_raw_context(nb::module_& module);

}  // namespace camshaft::python
