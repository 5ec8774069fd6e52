#include "reference/folding_allowance.h"

#include <camshaft/error.h>

#include <utility>

namespace camshaft {
namespace {

constexpr uint64_t kBaseBytes = uint64_t{256} << 20;
constexpr uint64_t kCopiesOfWeights = 8;
/// Sizes and attributes must be known however full the allowance is.
constexpr uint64_t kUncountedBytes = 1024;

thread_local FoldingAllowance* current = nullptr;

}  // namespace

FoldingAllowance::FoldingAllowance(uint64_t weight_bytes)
    : outer_(std::exchange(current, this)),
      free_bytes_(std::make_shared<std::atomic<uint64_t>>(kBaseBytes + kCopiesOfWeights * weight_bytes)) {}

FoldingAllowance::~FoldingAllowance() { current = outer_; }

std::shared_ptr<const void> FoldingAllowance::reserve(uint64_t bytes) {
  if (current == nullptr || bytes <= kUncountedBytes) return nullptr;
  const auto free_bytes = current->free_bytes_;
  if (bytes > *free_bytes) throw Error("the constant is too large to compute now");
  *free_bytes -= bytes;
  return {free_bytes.get(), [free_bytes, bytes](const void* /*counter*/) { *free_bytes += bytes; }};
}

}  // namespace camshaft
