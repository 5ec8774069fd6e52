// The plugin's entry points, and the factories by which ONNX Runtime finds devices and makes providers.
#include <camshaft/error.h>
#include <camshaft/system.h>
#include <camshaft/version.h>
#include <fmt/format.h>

#include "gpu_memory.h"
#include "ort.h"
#include "provider.h"

namespace camshaft::ort {
namespace {

constexpr const char* kVendor = "Camshaft";
constexpr const char* kDeviceKey = "camshaft_device";

/// A device as ONNX Runtime sees it. Its own search for GPUs reads sysfs, which fails in many containers and does not
/// give CUDA's numbering, so we describe the devices ourselves.
class OfferedDevice {
 public:
  explicit OfferedDevice(Device device) : device_(device) {
    OrtHardwareDevice* hardware = nullptr;
    const OrtEpApi& api = Ort::GetEpApi();
    Ort::ThrowOnError(device.is_cpu()
                          ? api.CreateHardwareDevice(OrtHardwareDeviceType_CPU, 0, 0, kVendor, nullptr, &hardware)
                          : api.CreateHardwareDevice(OrtHardwareDeviceType_GPU, kNvidiaVendorId, device.index, "NVIDIA",
                                                     nullptr, &hardware));
    hardware_.reset(hardware, api.ReleaseHardwareDevice);
    if (!device.is_cpu()) memory_ = gpu_memory_info(device.index);
  }

  /// The result refers to this object's hardware and memory.
  OrtEpDevice* offer_from(OrtEpFactory& factory) const {
    Ort::KeyValuePairs metadata;
    metadata.Add(kDeviceKey, to_string(device_).c_str());
    metadata.Add("cuda_device_id", std::to_string(device_.index).c_str());  // Python matches device_id with this.
    Ort::ConstHardwareDevice hardware(hardware_.get());
    Ort::EpDevice offer(factory, hardware, metadata.GetConst());
    if (!device_.is_cpu()) Ort::ThrowOnError(Ort::GetEpApi().EpDevice_AddAllocatorInfo(offer, memory_));
    return offer.release();
  }

 private:
  Device device_;
  std::shared_ptr<OrtHardwareDevice> hardware_;
  Ort::MemoryInfo memory_{nullptr};
};

class Factory : public OrtEpFactory {
 public:
  Factory(const char* name, const std::vector<Device>& devices)
      : OrtEpFactory{.ort_version_supported = ORT_API_VERSION}, name_(name), is_for_gpus_(!devices.front().is_cpu()) {
    for (const Device device : devices) devices_.emplace_back(device);
    set_identity_callbacks();
    set_provider_callbacks();
    set_memory_callbacks();
  }

 private:
  static const Factory& from(const OrtEpFactory* self) { return *static_cast<const Factory*>(self); }

  void set_identity_callbacks() {
    GetName = [](const OrtEpFactory* self) noexcept { return from(self).name_; };
    GetVendor = [](const OrtEpFactory*) noexcept { return kVendor; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory* self) noexcept { return from(self).version_.c_str(); };
  }

  void set_provider_callbacks() {
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const*, size_t, OrtEpDevice** offers,
                             size_t room, size_t* count) noexcept {
      return guarded([&] {
        *count = std::min(room, from(self).devices_.size());
        for (size_t i = 0; i < *count; ++i) offers[i] = from(self).devices_[i].offer_from(*self);
      });
    };
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const* metadata,
                  size_t count, const OrtSessionOptions* session, const OrtLogger* logger, OrtEp** result) noexcept {
      return guarded([&] {
        if (count != 1) throw Error(fmt::format("{} devices were chosen for one session", count), "choose one");
        const Device device = parse_device(Ort::ConstKeyValuePairs(metadata[0]).GetValue(kDeviceKey)).value();
        *result = new Provider(from(self).name_, device, *session, Log(logger));
      });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
  }

  void set_memory_callbacks() {
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo* memory, const OrtKeyValuePairs*,
                         OrtAllocator** result) noexcept {
      return guarded([&] { *result = new GpuAllocator(Ort::ConstMemoryInfo(memory).GetDeviceId()); });
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
      delete static_cast<GpuAllocator*>(allocator);
    };
    CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** result) noexcept {
      return guarded([&] { *result = from(self).is_for_gpus_ ? new GpuCopier() : nullptr; });
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }

  const char* const name_;
  const std::string version_{version()};
  const bool is_for_gpus_;
  std::vector<OfferedDevice> devices_;
};

std::vector<Device> gpus_or_else_the_cpu() {
  std::vector<Device> gpus;
  for (const DeviceInfo& info : devices()) {
    if (!info.device.is_cpu()) gpus.push_back(info.device);
  }
  return gpus.empty() ? std::vector{Device{}} : gpus;
}

}  // namespace

extern "C" OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories, size_t room,
                                        size_t* count) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) return base->GetApi(1)->CreateStatus(ORT_FAIL, "Camshaft needs a newer ONNX Runtime");
  Ort::InitApi(api);
  return guarded([&] {
    *count = 0;
    if (room > 0) factories[(*count)++] = new Factory("CamshaftExecutionProvider", gpus_or_else_the_cpu());
    if (room > 1) factories[(*count)++] = new Factory("CamshaftCpuExecutionProvider", {Device{}});
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<Factory*>(factory);
  return nullptr;
}

}  // namespace camshaft::ort
