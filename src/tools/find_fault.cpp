#include <fmt/format.h>

#include <algorithm>

#include "tools/kernel_trace.h"

namespace camshaft {
namespace {

/// A kernel is to blame if it multiplies the error that it inherits by this...
constexpr double kJump = 5;
/// ...and leaves it at this share of the tolerance or more, since later layers may amplify it.
constexpr double kNotableShare = 0.25;

std::optional<Fault> fault_of(const KernelCheck& kernel, int position, double tolerance) {
  if (kernel.non_finite > 0) {
    return Fault{position, "overflow",
                 fmt::format("the first NaN or infinity arises here, in {} elements. If the engine is fp16, build it "
                             "with sample inputs, or keep these nodes in fp32",
                             kernel.non_finite)};
  }
  // An absent error is less than any number.
  if (kernel.own_error > tolerance) {
    return Fault{position, "kernel",
                 fmt::format("the kernel is off by {:.2g} from the interpreter on the very same inputs, which is a "
                             "fault in Camshaft",
                             *kernel.own_error)};
  }
  if (kernel.error > std::max(tolerance * kNotableShare, kernel.inherited_error * kJump)) {
    return Fault{position, "graph",
                 fmt::format("the error is {:.2g} here, and only {:.2g} is inherited. The kernel does what the "
                             "engine's graph says, so that graph or its precision differs from the model",
                             *kernel.error, kernel.inherited_error)};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Fault> find_fault(const std::vector<KernelCheck>& kernels, double tolerance) {
  for (int position = 0; position < std::ssize(kernels); ++position) {
    if (std::optional<Fault> fault = fault_of(kernels[position], position, tolerance)) return fault;
  }
  const auto growth = [](const KernelCheck& kernel) { return kernel.error.value_or(0) - kernel.inherited_error; };
  const auto exceeds = [&](const KernelCheck& kernel) { return kernel.error > tolerance; };
  if (std::ranges::none_of(kernels, exceeds)) return std::nullopt;
  const auto worst = std::ranges::max_element(kernels, {}, growth);
  return Fault{static_cast<int>(worst - kernels.begin()), "rounding",
               fmt::format("no one kernel is wrong: rounding builds up, and grows most here, from {:.2g} to {:.2g}",
                           worst->inherited_error, worst->error.value_or(0))};
}

}  // namespace camshaft
