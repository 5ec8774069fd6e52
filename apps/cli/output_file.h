#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace camshaft::cli {

/// As reserve_output(), and fails now if `path` could not be written, so that no long build is wasted.
void check_output_path(const std::string& path);

/// Calls `write` with Ctrl-C and SIGTERM held back until it returns, so that they leave no temporary file behind.
void without_interruption(const std::function<void()>& write);

/// Writes a whole file in that way.
void write_output(const std::string& path, std::string_view bytes);

}  // namespace camshaft::cli
