#pragma once

#include <camshaft/sequence.h>

#include "exchange.h"

namespace camshaft::python {

/// camshaft._core.NativeSequence, which camshaft.Sequence wraps.
class PythonSequence {
 public:
  explicit PythonSequence(std::shared_ptr<ContextPool> pool);

  nb::dict run(nb::handle given, std::optional<uintptr_t> stream);
  void reset(nb::handle state);
  nb::dict state();

 private:
  /// Calls `work()` without the GIL, on the stream that the exchange's arrays belong to.
  void call(Exchange& exchange, const std::function<void()>& work);

  std::shared_ptr<ContextPool> pool_;  ///< First, so that it is the one to let go of the engine.
  std::shared_ptr<Sequence> sequence_;
  NamedPorts inputs_;
  NamedPorts outputs_;
  NamedPorts state_;
  bool is_busy_ = false;
};

}  // namespace camshaft::python
