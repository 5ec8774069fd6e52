#include "output_file.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <csignal>

#include "base/files.h"
#include "command.h"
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

void check_output_path(const std::string& path, const std::string& source) {
  struct stat target {};
  struct stat original {};
  const bool exists = stat(path.c_str(), &target) == 0;
  if (exists && stat(source.c_str(), &original) == 0 && target.st_dev == original.st_dev &&
      target.st_ino == original.st_ino) {
    throw UsageError(fmt::format("the output {} would overwrite the model", path), "name another file");
  }
  // Opening and closing a pipe would end its reader.
  if (!exists || !S_ISFIFO(target.st_mode)) without_interruption([&] { const AtomicFile trial(path); });
}

void without_interruption(const std::function<void()>& write) {
  const HeldSignal interrupt(SIGINT);
  const HeldSignal terminate(SIGTERM);
  write();
}

void write_output(const std::string& path, std::string_view bytes) {
  without_interruption([&] { write_file(path, bytes); });
}

}  // namespace camshaft::cli
