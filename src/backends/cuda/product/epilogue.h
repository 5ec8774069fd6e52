#pragma once

#include <optional>

#include "plan/kernel_group.h"

namespace camshaft::cuda {

/// The start of an epilogue in the one form that cuBLASLt and cuDNN both fuse: relu(product + bias + residual).
struct LibraryEpilogue {
  std::optional<int> bias;      ///< The input that holds one number for each column.
  std::optional<int> residual;  ///< The input that holds one for each element of the result, densely.
  bool relu = false;
  Value end;  ///< What the library stores. The bias and residual have its type.

  bool is_empty() const { return !bias && !residual && !relu; }
};

/// What follows a product. KernelWriter::define_epilogue prints the whole of it.
struct Epilogue {
  LibraryEpilogue library;
  /// Estimates for one element of the result, to rank tactics by.
  int instructions = 0;
  int bytes = 0;  ///< Read and written.
};

/// `source` is the input that the product reads as A, if there is one.
Epilogue describe_epilogue(const KernelGroup& group, Value source);

}  // namespace camshaft::cuda
