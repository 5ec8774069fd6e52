// Long computations count their work as they go, so that a caller far above can interrupt or bound them.
#pragma once

#include <camshaft/error.h>

#include <cstdint>
#include <functional>

namespace camshaft {

/// A step is about the work of computing one element. This many make, rewrite or dispatch a node.
inline constexpr int64_t kStepsPerNode = 1024;

/// Throws if the work exceeds a WorkLimit of this thread, or if run_interruptibly()'s `poll` throws.
void count_work(int64_t steps);

/// Runs `body`, and calls `poll` after every so many steps: some tens of milliseconds. Without a `poll`, that of an
/// enclosing call serves. What it throws reaches the caller, past any handler in `body`. So does running out of
/// memory, as an Error.
void run_interruptibly(const std::function<void()>& body, const std::function<void()>& poll = {});

/// Ends run_interruptibly() with `error`, for an obstacle after which there is no sense in going on.
[[noreturn]] void abandon_work(const Error& error);

/// While it lives, count_work() throws an Error rather than go beyond `steps`.
class WorkLimit {
 public:
  explicit WorkLimit(int64_t steps);
  WorkLimit(const WorkLimit&) = delete;
  WorkLimit& operator=(const WorkLimit&) = delete;
  ~WorkLimit();

 private:
  double outer_limit_;
};

}  // namespace camshaft
