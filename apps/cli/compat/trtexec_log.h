#pragma once

#include <string_view>

namespace camshaft::cli::trtexec {

/// A line with trtexec's prefix. Levels V and I go to stdout, and W and E to stderr.
void log_line(char level, std::string_view text);
inline void inform(std::string_view text) { log_line('I', text); }
inline void warn(std::string_view text) { log_line('W', text); }

}  // namespace camshaft::cli::trtexec
