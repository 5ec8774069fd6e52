#include "compat/trtexec_log.h"

#include <fmt/format.h>

#include <array>
#include <ctime>

#include "terminal.h"

namespace camshaft::cli::trtexec {

void log_line(char level, std::string_view text) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%m/%d/%Y-%H:%M:%S", localtime_r(&now, &local));
  const std::string line = fmt::format("[{}] [{}] {}", stamp.data(), level, text);
  if (level == 'V' || level == 'I') {
    fmt::print("{}\n", line);
  } else {
    note(line);
  }
}

}  // namespace camshaft::cli::trtexec
