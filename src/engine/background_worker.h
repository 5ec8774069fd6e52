#pragma once

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace camshaft {

/// Runs jobs in turn, on a thread that lives only while there are some. It stops when it is destroyed or the process
/// exits: queued jobs are dropped, and the one in hand is waited for.
class BackgroundWorker {
 public:
  BackgroundWorker() = default;
  BackgroundWorker(const BackgroundWorker&) = delete;
  BackgroundWorker& operator=(const BackgroundWorker&) = delete;
  ~BackgroundWorker();

  /// A job must not throw, and should end soon after is_stopping() turns true.
  void submit(std::function<void()> job);
  bool is_stopping() const { return stopping_; }
  void wait_until_idle();

  /// Stops every worker that has work. A language runtime calls it before it begins to unload libraries.
  static void stop_all();

 private:
  void work();
  void stop();

  const pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable became_idle_;
  std::deque<std::function<void()>> jobs_;
  bool busy_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace camshaft
