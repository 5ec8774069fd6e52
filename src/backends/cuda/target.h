#pragma once

#include <string>

#include "backends/cuda/architectures.h"

namespace camshaft::cuda {

/// All that generating code needs to know. It can describe a GPU that is not there.
struct Target {
  std::string name;
  int architecture = 0;  ///< Such as 90.
  int multiprocessors = 0;
  int max_shared_bytes = 0;  ///< For one block.
  bool allow_tf32 = false;
  /// Index with 64 bits, which is slower, because some tensor has over 2^31 elements.
  bool wide_indices = false;

  Architecture features() const { return architecture_of(architecture); }
};

/// A typical card, which stands for all of its architecture. Fails with the architectures that are known.
Target typical_target(int architecture);

}  // namespace camshaft::cuda
