#include <camshaft/system.h>
#include <camshaft/version.h>
#include <fmt/format.h>

#include <charconv>

#include "backends/cpu/backend.h"
#include "base/parallel.h"
#include "engine/backends.h"
#include "engine/disk_cache.h"

namespace camshaft {
namespace {

Finding examine_cache() {
  const DiskCache cache = DiskCache::of_user();
  if (cache.folder().empty()) return {"plan cache", "off"};
  if (cache.is_writable()) return {"plan cache", cache.folder()};
  return {"plan cache", cache.folder() + " cannot be written, so new plans are not kept",
          "set CAMSHAFT_CACHE_DIR to a writable folder"};
}

}  // namespace

std::string to_string(Device device) { return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index); }

std::optional<Device> parse_device(std::string_view text) {
  if (text == "auto") return std::nullopt;
  if (text == "cpu") return Device{};
  Device gpu{.kind = Device::Kind::kCuda};
  if (text == "cuda") return gpu;
  if (constexpr std::string_view kPrefix = "cuda:"; text.starts_with(kPrefix)) {
    const auto [end, error] = std::from_chars(text.begin() + kPrefix.size(), text.end(), gpu.index);
    if (error == std::errc() && end == text.end() && gpu.index >= 0) return gpu;
  }
  throw Error(fmt::format("\"{}\" is not a device", text), "choose auto, cpu, cuda, or cuda:N for GPU number N");
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> found = {{Device{}, make_cpu_backend(1)->device_name()}};
  for (int index = 0;; ++index) {
    try {
      const std::shared_ptr<Backend> gpu = cuda_module().open(index);
      found.push_back({gpu->device(), gpu->device_name()});
    } catch (const Error&) {
      return found;
    }
  }
}

std::vector<Finding> examine_system() {
  std::vector<Finding> findings = {
      {"Camshaft", std::string(version())},
      {"CPU", fmt::format("{}, {} usable processors", make_cpu_backend(1)->device_name(), available_processors())}};
  try {
    for (const auto& [subject, found, remedy] : cuda_module().examine()) findings.push_back({subject, found, remedy});
  } catch (const Error& error) {
    findings.push_back({"CUDA", error.diagnostics().front().cause, error.diagnostics().front().remedy});
  }
  findings.push_back(examine_cache());
  return findings;
}

}  // namespace camshaft
