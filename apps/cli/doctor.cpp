#include <camshaft/system.h>
#include <fmt/format.h>

#include "command.h"
#include "engine/backends.h"

namespace camshaft::cli {
namespace {

class Doctor : public Command {
 public:
  void declare(Options& /*options*/) override {}

  void run() override {
    for (const Finding& finding : examine_system()) {
      fmt::print("{:<13}{}\n", finding.subject, finding.found);
      if (!finding.remedy.empty()) fmt::print("{:<13}remedy: {}\n", "", finding.remedy);
    }
    fmt::print("\n--device auto takes {}\n", to_string(open_backend({})->device()));
  }
};

const bool kRegistered =
    register_command<Doctor>(70, "doctor", "Show the driver, GPUs, libraries and cache, and what to install");

}  // namespace
}  // namespace camshaft::cli
