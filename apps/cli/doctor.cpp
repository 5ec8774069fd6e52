#include <camshaft/system.h>
#include <fmt/format.h>

#include "command.h"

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
    const std::vector<DeviceInfo> usable = devices();
    fmt::print("\n--device auto takes {}\n", to_string(usable[usable.size() > 1 ? 1 : 0].device));
  }
};

const bool kRegistered =
    register_command<Doctor>(70, "doctor", "Show the driver, GPUs, libraries and cache, and what to install");

}  // namespace
}  // namespace camshaft::cli
