// Everything that goes to stderr.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "base/log.h"

namespace camshaft::cli {

/// Writes a line, over the progress line if one is showing.
void note(std::string_view text);
void show_log_message(LogLevel level, std::string_view message);

/// Shows what a build is doing, once it has lasted a second: as one changing line on a terminal, and otherwise as a
/// line every few seconds. It has its own thread, so that the clock runs on through a long stage.
class ProgressDisplay {
 public:
  ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  void update(std::string_view stage, int64_t done, int64_t total);
  double elapsed_seconds() const;

 private:
  void show_until_stopped();

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  std::condition_variable stop_signal_;
  bool stopped_ = false;
  std::string status_ = "starting";
  std::thread thread_;
};

}  // namespace camshaft::cli
