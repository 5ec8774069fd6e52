#include "backends/cpu/threads.h"

#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <exception>

namespace camshaft::cpu {
namespace {

/// Waking a thread costs about as much as copying this many floats.
constexpr int64_t kElementsPerThread = 12 << 10;

std::atomic<bool> pool_was_used = false;
std::atomic<bool> pool_was_lost = false;

/// The tasks that a thread starts with, on a cache line of their own.
struct alignas(64) Share {
  int64_t next;
  int64_t end;
};

}  // namespace

int threads_for(int64_t elements, int threads) {
  return static_cast<int>(std::clamp<int64_t>(elements / kElementsPerThread, 1, threads));
}

int usable_threads(int threads) {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { pool_was_lost = pool_was_used.load(); });
  if (threads <= 1 || pool_was_lost) return 1;
  if (!pool_was_used) pool_was_used = true;
  return threads;
}

void run_tasks_on_pool(int threads, int64_t count, void (*call)(const void*, int64_t, int), const void* body) {
  const int team = usable_threads(static_cast<int>(std::min<int64_t>(threads, count)));
  Share shares[kMaxThreads];
  for (int i = 0; i < team; ++i) shares[i] = {count * i / team, count * (i + 1) / team};

  std::exception_ptr failure;
#pragma omp parallel num_threads(team)
  {
    const int thread = omp_get_thread_num();
    try {
      for (int i = 0; i < team; ++i) {
        Share& share = shares[(thread + i) % team];
        const std::atomic_ref next(share.next);
        for (int64_t task = next++; task < share.end; task = next++) call(body, task, thread);
      }
    } catch (...) {
#pragma omp critical(camshaft_task_failure)
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

ThreadLimit::ThreadLimit(int threads) : outer_(omp_get_max_threads()) { omp_set_num_threads(usable_threads(threads)); }

ThreadLimit::~ThreadLimit() { omp_set_num_threads(outer_); }

}  // namespace camshaft::cpu
