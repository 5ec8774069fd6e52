// Describes steps for people.
#pragma once

#include "plan/tasks.h"

namespace camshaft {

/// The steps that are `shown`. One that reads a hidden step is said to read what that does.
std::vector<StepInfo> describe_steps(const Plan& plan, const std::vector<bool>& shown);

/// The least memory traffic that the group needs.
double bytes_moved(const KernelGroup& group, const Bindings& bindings);
/// Of a product, convolution or attention, and otherwise zero.
double flops_of(const KernelGroup& group, const Bindings& bindings);
/// The longer of the times that these take at the device's peak rates.
double floor_milliseconds(const StepInfo& step, double bytes, double flops, const PeakRates& rates, bool allow_tf32);

}  // namespace camshaft
