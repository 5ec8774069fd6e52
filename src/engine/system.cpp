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

/// Such as the 1 of "cuda:1".
std::optional<int> number_after(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) return std::nullopt;
  int number = 0;
  const auto [end, error] = std::from_chars(text.begin() + prefix.size(), text.end(), number);
  return error == std::errc() && end == text.end() && number >= 0 ? std::optional(number) : std::nullopt;
}

}  // namespace

std::string to_string(Device device) { return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index); }

std::optional<Device> parse_device(std::string_view text) {
  if (text == "auto") return std::nullopt;
  if (text == "cpu") return Device{};
  if (text == "cuda") return Device{Device::Kind::kCuda};
  if (const std::optional<int> index = number_after("cuda:", text)) return Device{Device::Kind::kCuda, *index};
  throw Error(fmt::format("\"{}\" is not a device", text),
              "choose auto, cpu, cuda, or cuda:N for GPU number N. To build or inspect for a GPU that is not here, "
              "give its architecture, such as sm_86");
}

void set_device(RuntimeOptions& options, std::string_view text) {
  const std::optional<int> architecture = number_after("sm_", text);
  options.device = architecture ? std::nullopt : parse_device(text);
  options.architecture = architecture;
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> found = {{Device{}, make_cpu_backend(1)->device_name()}};
  for (DeviceInfo& gpu : usable_gpus()) found.push_back(std::move(gpu));
  return found;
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
