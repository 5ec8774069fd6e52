#pragma once

#include <functional>
#include <map>
#include <vector>

#include "onnx/scope.h"

namespace camshaft {

struct Iteration {
  Value goes_on;  ///< A bool scalar.
  OnnxValues carried;
  Values stacked;
};

/// Imports one iteration into `scope`, whose region must adopt() any value from outside.
using LoopBody = std::function<Iteration(Scope& scope, Value number, const OnnxValues& carried)>;

struct LoopStart {
  Value trip_limit;  ///< An int64 scalar.
  Value condition;   ///< A bool scalar.
  OnnxValues carried;
  /// The carried sequences that the body only adds one element to, and never reads.
  std::vector<size_t> appended = {};
  /// Likewise, the carried tensors that it only adds to the end of, and along which axis.
  std::map<size_t, int> extended = {};
};

/// Adds a kLoop, and returns the last carried values and then the stacked ones. `body` is called until the shapes that
/// it is given cover those that it gives back. Throws Undecided if a carried tensor's rank changes.
OnnxValues build_loop(Scope& outer, const LoopStart& start, const LoopBody& body);

/// Forgets the extents of a layout that `region` alone can express.
Layout visible_outside(Layout layout, const Region& region, const Dims& own_symbols = {});

}  // namespace camshaft
