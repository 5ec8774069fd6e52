#pragma once

#include <camshaft/context.h>

#include <span>
#include <vector>

#include "exchange.h"

namespace camshaft::python {

/// The arrays that a run is to write some of its outputs into.
class GivenOutputs {
 public:
  /// `given` is None, or a mapping by name. `outputs` outlives this object, which lives as long as `borrowings`.
  GivenOutputs(nb::handle given, const NamedPorts& outputs, Borrowings& borrowings);

  /// Runs into them, and has their libraries' streams wait for that. It needs no GIL. A given output has no value in
  /// the result.
  std::vector<IoValue> run(const Engine& engine, Context& context, std::span<const IoValue> inputs) const;
  void add_to(const nb::dict& by_name) const;

 private:
  struct Given {
    int output = 0;
    nb::object array;
    LentArray lent;
  };

  void require_shape(const Given& given, const Shape& shape) const;
  void check_known_shapes(const Engine& engine, std::span<const IoValue> inputs) const;

  const NamedPorts& outputs_;
  std::vector<Given> given_;  ///< In the outputs' order.
};

}  // namespace camshaft::python
