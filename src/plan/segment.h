// Gives a segment's values their places, in terms of its symbols.
#pragma once

#include "plan/rounds.h"
#include "plan/tasks.h"

namespace camshaft {

/// Resolves the views among `groups`, and decides which buffers outlast them: those that hold `crossing` values.
/// It leaves the numbers that are the program's to give: slots, symbols, kernels and steps.
Segment lay_out_segment(const Groups& groups, const ValueSet& crossing, const Values& outputs);

}  // namespace camshaft
