#pragma once

#include <camshaft/engine.h>

#include <utility>

#include "python.h"

namespace camshaft::python {

/// An engine that a Python object owns. The last copy of an engine waits for its background tuning, which takes seconds
/// and may call a Python operator, so this lets go without the GIL.
struct HeldEngine : Engine {
  explicit HeldEngine(Engine engine) : Engine(std::move(engine)) {}
  HeldEngine(const HeldEngine&) = default;
  ~HeldEngine() {
    without_gil([this] { const Engine last = std::move(*this); });
  }
};

/// A `_core.Engine`.
nb::object to_python(const Engine& engine);

}  // namespace camshaft::python
