// The back end's only parallelism. It uses OpenMP's pool, which oneDNN shares.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/rounding.h"

namespace camshaft::cpu {

inline constexpr int kMaxThreads = 256;

/// A stretch of positions.
struct Range {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
};

/// [0, total) cut into pieces of one size, but for a shorter last one.
struct Partition {
  int64_t total = 0;
  int64_t size = 1;

  /// Pieces of at most about `limit`, as equal as being multiples of `unit` allows.
  static Partition even(int64_t total, int64_t limit, int64_t unit = 1) {
    const int64_t pieces = std::max<int64_t>(divide_up(total, std::max(limit, unit)), 1);
    return {total, std::max(round_up(divide_up(total, pieces), unit), unit)};
  }
  int64_t count() const { return divide_up(total, size); }
  Range operator[](int64_t piece) const { return {piece * size, std::min(size, total - piece * size)}; }
};

/// `threads`, or 1 if work that costs about as much as copying `elements` floats is too small to share. It is never a
/// number in between, because GNU OpenMP ends the threads that a smaller team leaves out, and must start them again.
int threads_for(int64_t elements, int threads);

/// A reference to a function of a task and a thread. Unlike std::function, it never allocates.
struct TaskFunction {
  template <class Body>
  static TaskFunction of(const Body& body) {
    return {[](const void* erased, int64_t task, int thread) { (*static_cast<const Body*>(erased))(task, thread); },
            &body};
  }

  void (*call)(const void* closure, int64_t task, int thread);
  const void* closure;
};

void run_with_team(int threads, TaskFunction body);
void run_tasks_on_team(int threads, int64_t count, TaskFunction body);

/// Calls `body()` on this thread, with the others standing by for its calls of run_tasks(). Each of those then waits
/// only for threads that took a task, where a parallel region of its own would wait for all of them to be scheduled.
/// On a busy machine that is many times faster. oneDNN gets no threads here.
template <class Body>
void with_team(int threads, const Body& body) {
  run_with_team(threads, TaskFunction::of([&](int64_t, int) { body(); }));
}

/// Calls `body(task, thread)` for each task in [0, count), with `thread` below `threads`. Each thread begins with a
/// contiguous share, so successive layers tend to find their rows in its cache, and then helps the others.
template <class Body>
void run_tasks(int threads, int64_t count, const Body& body) {
  if (threads <= 1 || count <= 1) {
    for (int64_t task = 0; task < count; ++task) body(task, 0);
    return;
  }
  run_tasks_on_team(threads, count, TaskFunction::of(body));
}

/// Whether this many equal tasks leave the threads idle for at most a tenth of the time.
constexpr bool shares_evenly(int64_t tasks, int threads) { return round_up(tasks, threads) * 10 <= tasks * 11; }

/// Which piece of shared preparation each thread's scratch memory holds, during one call of run_tasks().
class ThreadMemo {
 public:
  explicit ThreadMemo(int threads) { std::fill_n(held_.begin(), threads, -1); }

  /// Records that the thread holds `piece`, and tells whether it must first make it.
  bool changes_to(int64_t piece, int thread) {
    if (held_[thread] == piece) return false;
    held_[thread] = piece;
    return true;
  }

 private:
  std::array<int64_t, kMaxThreads> held_;
};

/// While it lives, oneDNN plans for and uses this many threads when called from this one.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int outer_;
};

}  // namespace camshaft::cpu
