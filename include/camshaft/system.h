#pragma once

#include <camshaft/options.h>
#include <camshaft/tensor.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace camshaft {

/// "cpu" or "cuda:N".
std::string to_string(Device device);
/// Reads "cpu", "cuda" or "cuda:N". "auto" gives nothing, and any other text is an error.
std::optional<Device> parse_device(std::string_view text);
/// Sets the options' `device` from what parse_device() reads, or their `architecture` from a text such as "sm_86".
void set_device(RuntimeOptions& options, std::string_view text);

struct DeviceInfo {
  Device device;
  std::string description;  ///< Such as "NVIDIA H100 80GB HBM3".
};

/// The devices that engines can run on here: the CPU, then each usable GPU. It makes no CUDA context, so a card
/// that another process holds exclusively is listed too.
std::vector<DeviceInfo> devices();

/// One fact about this machine.
struct Finding {
  std::string subject;  ///< Such as "driver" or "cuDNN".
  std::string found;
  std::string remedy;  ///< Empty if all is well.
};

/// The processor, driver, GPUs, libraries and cache, with what to do about any that is missing.
std::vector<Finding> examine_system();

}  // namespace camshaft
