#pragma once

#include <string>

#include "backends/cuda/architectures.h"
#include "base/dtypes.h"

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
  /// Whether products of this type are half or tf32 ones, which promise less than fp32 does.
  bool rounds_products_of(DType dtype) const;
  /// That, or they are in fp32 and the tensor cores are fast enough to make three products of each.
  bool has_tensor_cores_for(DType dtype) const;
};

/// A typical card, which stands for all of its architecture. Fails with the architectures that are known.
Target typical_target(int architecture);

}  // namespace camshaft::cuda
