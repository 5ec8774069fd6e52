// Has the kernels that make a concat's parts write them into its memory, so that nothing is left to copy.
#pragma once

#include <deque>

#include "plan/rounds.h"

namespace camshaft {

/// Takes one segment's groups, and gives those to run instead, which it adds to `storage`. Each concat that is joined
/// in place becomes a view of its parts. A part that no kernel can write there gets a loop of its own, and a node to
/// name the copy. `crossing` values keep memory of their own.
Groups join_in_place(const Groups& groups, const ValueSet& crossing, const FusionRules& rules,
                     std::deque<KernelGroup>& storage);

}  // namespace camshaft
