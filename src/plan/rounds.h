// Orders a graph's groups so that the host and the device take turns as seldom as possible.
#pragma once

#include <functional>
#include <unordered_set>
#include <vector>

#include "plan/kernel_group.h"

namespace camshaft {

using Groups = std::vector<const KernelGroup*>;
using ValueSet = std::unordered_set<Value, ValueHash>;

/// Host work, and then the device work that it makes possible. Each list keeps the order of the groups.
struct Round {
  Groups apart;
  Groups on_device;
};

struct Rounds {
  std::vector<Round> rounds;
  /// The values that are read outside the list that makes them, by other groups or as `results`.
  ValueSet crossing;
};

/// Each group goes into the earliest round possible, so that independent waits for the device come together. The
/// exception is work on constants alone, such as dequantizing weights, whose results would be held until then.
Rounds split_into_rounds(const Groups& groups, const Values& results,
                         const std::function<bool(const Node&)>& runs_apart);

}  // namespace camshaft
