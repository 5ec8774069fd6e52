#pragma once

#include "plan/kernel_group.h"

namespace camshaft {

/// Where a result is read both as it is and through a function of each element, such as a quantizer or the activation
/// before a residual block, has its kernel write that too, as a second output.
void join_second_outputs(std::vector<KernelGroup>& groups, const FusionRules& rules);

}  // namespace camshaft
