#pragma once

#include "plan/kernel_group.h"

namespace camshaft {

/// Where a result is read both as floats and as levels, has its kernel write the levels too, as a second output.
void join_quantizers(std::vector<KernelGroup>& groups, const FusionRules& rules);

}  // namespace camshaft
