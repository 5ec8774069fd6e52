// Lays out one segment's temporaries in an arena, and orders its steps.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace camshaft {

inline constexpr size_t kArenaAlignment = 256;

struct Temporary {
  size_t bytes = 0;
  /// The steps that touch it, in ascending order. The first writes it.
  std::vector<int> users;
  std::vector<int> other_writers;  ///< Those of them that write further parts.
};

/// For each step, some earlier steps.
using Dependencies = std::vector<std::vector<int>>;

struct MemoryPlan {
  std::vector<size_t> offsets;  ///< One for each temporary.
  size_t arena_bytes = 0;
  /// Any order of running that respects these is safe. None of them follows from the others.
  Dependencies after;
};

/// `temporaries` are ordered by their first user, and `producers` gives the steps whose data each step reads.
/// With `side_by_side`, memory is shared only between steps that their data already orders, so that independent
/// branches stay independent. That is given up for very many steps, or where it would take much more memory.
MemoryPlan plan_memory(std::span<const Temporary> temporaries, const Dependencies& producers, bool side_by_side);

}  // namespace camshaft
