#pragma once

#include <cstdint>
#include <functional>

namespace camshaft {

/// The processors that this process may use, given its affinity and its container's quota.
int available_processors();

/// Calls `body(begin, end)` over pieces of [0, count) of about `grain` items, on short-lived threads. It serves
/// build-time work, and leaves no thread behind for a later fork() to miss. The first exception is rethrown.
void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t begin, int64_t end)>& body);

}  // namespace camshaft
