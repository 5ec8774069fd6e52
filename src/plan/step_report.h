// Describes steps for people.
#pragma once

#include "plan/tasks.h"

namespace camshaft {

StepInfo describe_step(const PlannedStep& step);

/// The least memory traffic that the group needs.
double bytes_moved(const KernelGroup& group, const Bindings& bindings);
/// Of a product, convolution or attention, and otherwise zero.
double flops_of(const KernelGroup& group, const Bindings& bindings);

}  // namespace camshaft
