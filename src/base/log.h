#pragma once

#include <functional>
#include <string_view>

namespace camshaft {

enum class LogLevel { kError, kWarning, kInfo, kDebug };

/// Messages above this level are dropped. It starts as CAMSHAFT_LOG says (error, warning, info, debug), or at warning.
LogLevel log_level();
void set_log_level(LogLevel level);

/// Replaces the default sink, which writes to stderr. An empty function restores it.
void set_log_sink(std::function<void(LogLevel, std::string_view)> sink);

inline bool is_logged(LogLevel level) { return level <= log_level(); }
void log_message(LogLevel level, std::string_view message);

}  // namespace camshaft
