#include "engine/background_worker.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <unordered_set>

namespace camshaft {
namespace {

/// The workers that have ever had a job.
struct Registry {
  std::mutex mutex;
  std::unordered_set<BackgroundWorker*> workers;
};

Registry& registry() {
  // Never destroyed, since an engine in a static variable could outlive it.
  static auto* const instance = new Registry;
  return *instance;
}

/// A job may load a library, such as NVRTC, whose exit handlers would then run before ours. The destructors of the
/// exiting thread's own variables run before all of those, and that thread is nearly always the main one.
[[maybe_unused]] const bool kStopsWithMainThread = [] {
  struct Stopper {
    ~Stopper() { BackgroundWorker::stop_all(); }
  };
  if (syscall(SYS_gettid) != getpid()) return false;  // glibc 2.28 has no gettid().
  thread_local const Stopper stopper;
  return true;
}();

void enroll(BackgroundWorker* worker) {
  const std::lock_guard lock(registry().mutex);
  // For an exit from another thread. Handlers run in reverse order, so this precedes the libraries loaded so far.
  if (registry().workers.empty()) std::atexit(BackgroundWorker::stop_all);
  registry().workers.insert(worker);
}

}  // namespace

BackgroundWorker::~BackgroundWorker() {
  stop();
  const std::lock_guard lock(registry().mutex);
  registry().workers.erase(this);
}

void BackgroundWorker::submit(std::function<void()> job) {
  enroll(this);
  const std::lock_guard lock(mutex_);
  if (stopping_) return;
  jobs_.push_back(std::move(job));
  if (busy_) return;
  if (thread_.joinable()) thread_.join();
  thread_ = std::thread([this] { work(); });
  busy_ = true;
}

void BackgroundWorker::wait_until_idle() {
  std::unique_lock lock(mutex_);
  became_idle_.wait(lock, [this] { return !busy_; });
}

void BackgroundWorker::stop_all() {
  const std::lock_guard lock(registry().mutex);
  for (BackgroundWorker* worker : registry().workers) worker->stop();
}

void BackgroundWorker::work() {
  std::unique_lock lock(mutex_);
  while (!jobs_.empty() && !stopping_) {
    const std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
    lock.lock();
  }
  busy_ = false;
  became_idle_.notify_all();
}

void BackgroundWorker::stop() {
  stopping_ = true;
  if (getpid() != process_) {
    // A child of fork() has the record of the thread, but not the thread.
    if (thread_.joinable()) thread_.detach();
    return;
  }
  std::unique_lock lock(mutex_);
  became_idle_.wait(lock, [this] { return !busy_; });
  if (thread_.joinable()) thread_.join();
}

}  // namespace camshaft
