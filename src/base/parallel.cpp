#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <fstream>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace camshaft {
namespace {

/// The container's share of processors, rounded up, or 0 if it has no limit.
int64_t processor_quota() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

}  // namespace

int available_processors() {
  static const int64_t quota = processor_quota();
  cpu_set_t allowed;
  const int64_t count =
      sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : std::thread::hardware_concurrency();
  return static_cast<int>(std::max<int64_t>(quota > 0 ? std::min(count, quota) : count, 1));
}

void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t begin, int64_t end)>& body) {
  thread_local bool is_nested = false;
  grain = std::max<int64_t>(grain, 1);
  if (count <= 0) return;
  if (count <= grain || is_nested) return body(0, count);

  std::atomic<int64_t> next = 0;
  std::exception_ptr failure;
  std::once_flag failed;
  const auto work = [&] {
    is_nested = true;
    try {
      for (int64_t begin = 0; (begin = next.fetch_add(grain)) < count;) body(begin, std::min(begin + grain, count));
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
    is_nested = false;
  };
  const int64_t helpers = std::min<int64_t>(available_processors(), (count + grain - 1) / grain) - 1;
  std::vector<std::thread> threads;
  try {
    while (std::ssize(threads) < helpers) threads.emplace_back(work);
  } catch (const std::system_error&) {
    // At the limit on threads, those that did start do the work.
  }
  work();
  for (std::thread& thread : threads) thread.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace camshaft
