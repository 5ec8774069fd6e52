#include "base/log.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace camshaft {
namespace {

constexpr std::string_view kLevelNames[] = {"error", "warning", "info", "debug"};

LogLevel level_from_environment() {
  const char* setting = std::getenv("CAMSHAFT_LOG");
  for (size_t level = 0; setting != nullptr && level < std::size(kLevelNames); ++level) {
    if (kLevelNames[level] == setting) return static_cast<LogLevel>(level);
  }
  return LogLevel::kWarning;
}

struct Logger {
  std::atomic<LogLevel> level = level_from_environment();
  std::mutex mutex;
  std::function<void(LogLevel, std::string_view)> sink;
};

Logger& logger() {
  static auto* const instance = new Logger;  // Never destroyed: engines may log while the process ends.
  return *instance;
}

}  // namespace

LogLevel log_level() { return logger().level; }
void set_log_level(LogLevel level) { logger().level = level; }

void set_log_sink(std::function<void(LogLevel, std::string_view)> sink) {
  const std::lock_guard lock(logger().mutex);
  logger().sink.swap(sink);
}

void log_message(LogLevel level, std::string_view message) {
  if (!is_logged(level)) return;
  std::unique_lock lock(logger().mutex);
  const auto sink = logger().sink;
  lock.unlock();
  if (sink) return sink(level, message);
  std::fprintf(stderr, "camshaft: %s: %.*s\n", kLevelNames[static_cast<int>(level)].data(),
               static_cast<int>(message.size()), message.data());
}

}  // namespace camshaft
