#include "backends/cpu/threads.h"

#include <dlfcn.h>
#include <hwy/cache_control.h>
#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

namespace camshaft::cpu {
namespace {

/// Copying fewer floats takes less time than waking the pool.
constexpr int64_t kElementsWorthSharing = 24 << 10;

/// GNU OpenMP makes the child of a fork() wait for ever for its parent's threads, unless they were stopped first.
/// The function that stops them is looked up by name, since the process may have loaded a release that lacks it.
void stop_pool_before_forks() {
  static const auto pause =
      reinterpret_cast<decltype(&omp_pause_resource_all)>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"));
  [[maybe_unused]] static const bool is_registered =
      pause != nullptr && pthread_atfork([] { pause(omp_pause_soft); }, nullptr, nullptr) == 0;
}

/// Spins for some tens of microseconds, and tells whether `condition` came to hold.
template <class Condition>
bool spin_until(const Condition& condition) {
  constexpr int kSpins = 2000;
  for (int spin = 0; spin < kSpins; ++spin) {
    if (condition()) return true;
    hwy::Pause();
  }
  return false;
}

/// Goes on for as long as a step may leave a thread idle, since waking one can take longer than the next step.
template <class Condition>
bool yield_until(const Condition& condition) {
  const auto bedtime = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  while (!spin_until(condition)) {
    if (std::chrono::steady_clock::now() > bedtime) return false;
    std::this_thread::yield();
  }
  return true;
}

/// One call of run_tasks().
class Job {
 public:
  Job(int threads, int64_t count, TaskFunction body) : threads_(threads), body_(body) {
    for (int i = 0; i < threads; ++i) shares_[i] = {count * i / threads, count * (i + 1) / threads};
  }

  /// Returns once every task has been taken by some thread.
  void take_tasks(int thread) noexcept {
    try {
      for (int i = 0; i < threads_; ++i) {
        Share& share = shares_[(thread + i) % threads_];
        const std::atomic_ref next(share.next);
        // Merely looking leaves the cache line with every thread that looks.
        if (i > 0 && next.load(std::memory_order_relaxed) >= share.end) continue;
        for (int64_t task = next++; task < share.end; task = next++) body_.call(body_.closure, task, thread);
      }
    } catch (...) {
      if (!has_failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  int threads() const { return threads_; }
  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  /// The tasks that a thread starts with, on a cache line of their own.
  struct alignas(64) Share {
    int64_t next;
    int64_t end;
  };

  int threads_;
  TaskFunction body_;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
  std::array<Share, kMaxThreads> shares_;
};

/// The threads of one parallel region. The first posts jobs, and the others help with whichever they find posted.
class Team {
 public:
  void lead(Job& job) {
    job_ = &job;
    announce();
    job.take_tasks(0);
    job_ = nullptr;
    while (!spin_until([&] { return helpers_ == 0; })) std::this_thread::yield();
    job.rethrow();
  }

  void help(int thread) {
    for (uint32_t seen = 0; !is_dismissed_;) {
      if (!yield_until([&] { return announcements_ != seen; })) announcements_.wait(seen);
      seen = announcements_;
      // Counted before it looks, so that the leader cannot end a job that this thread has found.
      ++helpers_;
      if (Job* const job = job_; job != nullptr && thread < job->threads()) job->take_tasks(thread);
      --helpers_;
    }
  }

  void dismiss() {
    is_dismissed_ = true;
    announce();
  }

 private:
  void announce() {
    ++announcements_;
    announcements_.notify_all();
  }

  std::atomic<Job*> job_ = nullptr;
  std::atomic<uint32_t> announcements_ = 0;
  std::atomic<bool> is_dismissed_ = false;
  alignas(64) std::atomic<int> helpers_ = 0;
};

thread_local Team* led_team = nullptr;

}  // namespace

int threads_for(int64_t elements, int threads) { return elements >= kElementsWorthSharing ? threads : 1; }

void run_with_team(int threads, TaskFunction body) {
  stop_pool_before_forks();
  Team team;
  Job whole(1, 1, body);
#pragma omp parallel num_threads(threads)
  if (const int thread = omp_get_thread_num(); thread != 0) {
    team.help(thread);
  } else {
    led_team = &team;
    whole.take_tasks(0);
    led_team = nullptr;
    team.dismiss();
  }
  whole.rethrow();
}

void run_tasks_on_team(int threads, int64_t count, TaskFunction body) {
  Job job(threads, count, body);
  if (led_team != nullptr) return led_team->lead(job);
  with_team(threads, [&] { led_team->lead(job); });
}

ThreadLimit::ThreadLimit(int threads) : outer_(omp_get_max_threads()) {
  stop_pool_before_forks();
  omp_set_num_threads(threads);
}

ThreadLimit::~ThreadLimit() { omp_set_num_threads(outer_); }

}  // namespace camshaft::cpu
