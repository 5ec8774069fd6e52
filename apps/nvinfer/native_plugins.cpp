// The creators of Camshaft's own operators, as a C++ program finds them in the registry.
#include <map>
#include <mutex>

#include "plugins.h"

namespace nvinfer1::detail {
namespace {

/// It is only carried to addPluginV2(), which takes the operator out. The functions of a kernel all report failure.
class NativePlugin final : public IPluginV2 {
 public:
  explicit NativePlugin(std::shared_ptr<core::Plugin> plugin) : plugin(std::move(plugin)) {}

  const std::shared_ptr<core::Plugin> plugin;

  const char* getPluginType() const noexcept override { return identity_.name.c_str(); }
  const char* getPluginVersion() const noexcept override { return identity_.version.c_str(); }
  const char* getPluginNamespace() const noexcept override { return identity_.space.c_str(); }
  void setPluginNamespace(const char* space) noexcept override { identity_.space = to_text(space); }
  int32_t getNbOutputs() const noexcept override { return plugin->output_count(); }
  IPluginV2* clone() const noexcept override { return new NativePlugin(plugin); }
  void destroy() noexcept override { delete this; }

  Dims getOutputDimensions(int32_t, const Dims*, int32_t) noexcept override { return kNoDims; }
  bool supportsFormat(DataType, PluginFormat) const noexcept override { return false; }
  void configureWithFormat(const Dims*, int32_t, const Dims*, int32_t, DataType, PluginFormat,
                           int32_t) noexcept override {}
  size_t getWorkspaceSize(int32_t) const noexcept override { return 0; }
  int32_t initialize() noexcept override { return -1; }
  int32_t enqueue(int32_t, const void* const*, void* const*, void*, cudaStream_t) noexcept override { return -1; }
  void terminate() noexcept override {}
  size_t getSerializationSize() const noexcept override { return 0; }
  void serialize(void*) const noexcept override {}

 private:
  core::PluginIdentity identity_ = plugin->identity();
};

class NativeCreator final : public IPluginCreator {
 public:
  NativeCreator(core::PluginIdentity identity, std::shared_ptr<core::PluginCreator> creator)
      : identity_(std::move(identity)), creator_(std::move(creator)), fields_(creator_->fields()) {}

  const char* getPluginName() const noexcept override { return identity_.name.c_str(); }
  const char* getPluginVersion() const noexcept override { return identity_.version.c_str(); }
  const char* getPluginNamespace() const noexcept override { return identity_.space.c_str(); }
  void setPluginNamespace(const char* space) noexcept override { identity_.space = to_text(space); }
  const PluginFieldCollection* getFieldNames() noexcept override { return fields_.collection(); }
  IPluginV2* deserializePlugin(const char*, const void*, size_t) noexcept override { return nullptr; }
  IPluginV2* createPlugin(const char* name, const PluginFieldCollection* fields) noexcept override {
    return Reporter(*::getLogger(), nullptr).attempt<IPluginV2*>(nullptr, [&] {
      return new NativePlugin(creator_->create(to_text(name), copy_fields(fields, false)));
    });
  }

 private:
  core::PluginIdentity identity_;
  std::shared_ptr<core::PluginCreator> creator_;
  FieldList fields_;
};

}  // namespace

IPluginCreator& show_native(const core::PluginIdentity& identity, const std::shared_ptr<core::PluginCreator>& creator) {
  static std::mutex mutex;
  static auto* const shown = new std::map<core::PluginIdentity, NativeCreator>;  // It lasts as the registry does.
  const std::scoped_lock lock(mutex);
  return shown->try_emplace(identity, identity, creator).first->second;
}

std::shared_ptr<core::Plugin> native_plugin_in(IPluginV2& plugin) {
  const auto* native = dynamic_cast<const NativePlugin*>(&plugin);
  return native != nullptr ? native->plugin : nullptr;
}

}  // namespace nvinfer1::detail
