#include "output_file.h"

#include <csignal>
#include <filesystem>

#include "base/files.h"
#include "protected_files.h"
#include "tools/write_file.h"

namespace camshaft::cli {
namespace {

volatile std::sig_atomic_t pending_signal = 0;

class HeldSignal {
 public:
  explicit HeldSignal(int number)
      : number_(number), previous_(std::signal(number, [](int n) { pending_signal = n; })) {}
  HeldSignal(const HeldSignal&) = delete;
  HeldSignal& operator=(const HeldSignal&) = delete;
  ~HeldSignal() {
    std::signal(number_, previous_);
    if (pending_signal == number_) std::raise(number_);
  }

 private:
  int number_;
  void (*previous_)(int);
};

}  // namespace

void check_output_path(const std::string& path) {
  reserve_output(path);
  std::error_code ignored;
  // Opening and closing a pipe would end its reader.
  if (!std::filesystem::is_fifo(path, ignored)) without_interruption([&] { const AtomicFile trial(path); });
}

void without_interruption(const std::function<void()>& write) {
  const HeldSignal interrupt(SIGINT);
  const HeldSignal terminate(SIGTERM);
  write();
}

void write_output(const std::string& path, std::string_view bytes) {
  refuse_to_replace_sources(path);
  without_interruption([&] { write_file(path, bytes); });
}

}  // namespace camshaft::cli
