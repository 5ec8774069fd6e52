#include "backends/cpu/threads.h"

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <exception>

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

/// The tasks that a thread starts with, on a cache line of their own.
struct alignas(64) Share {
  int64_t next;
  int64_t end;
};

}  // namespace

int threads_for(int64_t elements, int threads) { return elements >= kElementsWorthSharing ? threads : 1; }

void run_tasks_on_pool(int threads, int64_t count, void (*call)(const void*, int64_t, int), const void* body) {
  stop_pool_before_forks();

  Share shares[kMaxThreads];
  for (int i = 0; i < threads; ++i) shares[i] = {count * i / threads, count * (i + 1) / threads};

  std::exception_ptr failure;
#pragma omp parallel num_threads(threads)
  {
    const int thread = omp_get_thread_num();
    try {
      for (int i = 0; i < threads; ++i) {
        Share& share = shares[(thread + i) % threads];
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

ThreadLimit::ThreadLimit(int threads) : outer_(omp_get_max_threads()) {
  stop_pool_before_forks();
  omp_set_num_threads(threads);
}

ThreadLimit::~ThreadLimit() { omp_set_num_threads(outer_); }

}  // namespace camshaft::cpu
