#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace camshaft {

/// While it lives, it bounds the memory that the results of this thread's ConstantEvaluators hold at once. A few nodes
/// can describe a constant of any size. What does not fit is left to be computed in each run.
class FoldingAllowance {
 public:
  /// For a model with this many bytes of weights, which are converted and rearranged by folding.
  explicit FoldingAllowance(uint64_t weight_bytes);
  FoldingAllowance(const FoldingAllowance&) = delete;
  FoldingAllowance& operator=(const FoldingAllowance&) = delete;
  ~FoldingAllowance();

  /// Holds `bytes` of the current allowance, if there is one, until the result is released. Fails if they do not fit.
  static std::shared_ptr<const void> reserve(uint64_t bytes);

 private:
  FoldingAllowance* outer_;
  std::shared_ptr<std::atomic<uint64_t>> free_bytes_;
};

}  // namespace camshaft
