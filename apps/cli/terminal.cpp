#include "terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

namespace camshaft::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";
std::atomic<bool> progress_is_showing = false;

/// One call, so that lines from different threads do not mix. A closed stderr is no reason to fail.
void write_over_progress(std::string_view text) {
  const std::string all = fmt::format("{}{}", progress_is_showing.exchange(false) ? kEraseLine : "", text);
  std::fwrite(all.data(), 1, all.size(), stderr);
}

}  // namespace

void note(std::string_view text) {
  std::fflush(stdout);  // Keeps results and notes in order where both go to one file.
  write_over_progress(fmt::format("{}\n", text));
}

void show_log_message(LogLevel level, std::string_view message) {
  note(fmt::format("{}{}",
                   level == LogLevel::kError     ? "error: "
                   : level == LogLevel::kWarning ? "warning: "
                                                 : "",
                   message));
}

ProgressDisplay::ProgressDisplay() : thread_([this] { show_until_stopped(); }) {}

ProgressDisplay::~ProgressDisplay() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  stop_signal_.notify_one();
  thread_.join();
  write_over_progress("");
}

void ProgressDisplay::update(std::string_view stage, int64_t done, int64_t total) {
  const std::lock_guard lock(mutex_);
  status_ = total > 0 ? fmt::format("{} {}/{}", stage, done, total) : std::string(stage);
}

double ProgressDisplay::elapsed_seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void ProgressDisplay::show_until_stopped() {
  using namespace std::chrono_literals;
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  std::unique_lock lock(mutex_);
  for (auto wait = 1000ms; !stop_signal_.wait_for(lock, wait, [this] { return stopped_; });) {
    write_over_progress(fmt::format("[{:5.1f} s] {}{}", elapsed_seconds(), status_, is_terminal ? "" : "\n"));
    progress_is_showing = is_terminal;
    wait = is_terminal ? 100ms : 5000ms;
  }
}

}  // namespace camshaft::cli
