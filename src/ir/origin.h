#pragma once

#include <camshaft/error.h>

#include <memory>
#include <string>
#include <vector>

#include "ir/type.h"
#include "shape/dim.h"

namespace camshaft {

/// The ONNX node that a piece of the graph came from.
struct Origin {
  struct Input {
    int position = 0;
    std::string name;
    Type type;
  };
  std::string name;
  std::string op_type;
  int opset = 0;
  std::vector<Input> inputs;
};

using OriginRef = std::shared_ptr<const Origin>;
using Origins = std::vector<OriginRef>;

struct Problem {
  std::string cause;
  std::string remedy;
};

/// A condition on shapes that could not be proven, and is checked once its symbols are bound.
struct Guard {
  Dim condition;
  Problem problem;
  OriginRef origin;
};

/// `problem` at `origin`, which may be null, showing the node's inputs with the values of their bound symbols.
Diagnostic diagnose(const OriginRef& origin, const Problem& problem, const Bindings& bindings = {});
/// Throws the guard's diagnostic if it does not hold. Its symbols must be bound.
void enforce(const Guard& guard, const Bindings& bindings);

}  // namespace camshaft
