#include <dlfcn.h>

#include <mutex>
#include <set>

#include "plugins.h"

namespace nvinfer1::detail {
namespace {

/// Null for one that is written in Python.
IPluginCreatorInterface* adapted_by(const core::PluginIdentity& identity,
                                    const std::shared_ptr<core::PluginCreator>& creator) {
  if (creator && creator->is_native()) return &show_native(identity, creator);
  const auto* adapter = dynamic_cast<const CreatorAdapter*>(creator.get());
  return adapter != nullptr ? &adapter->adapted() : nullptr;
}

template <class Creator>
bool register_as(IPluginCreatorInterface& any, const char* space) {
  auto* const creator = dynamic_cast<Creator*>(&any);
  return creator != nullptr && core::register_creator({to_text(creator->getPluginName()),
                                                       to_text(creator->getPluginVersion()), to_text(space)},
                                                      adapt(*creator));
}

template <class Creator>
Creator* const* list_creators(int32_t* count) {
  thread_local std::vector<Creator*> list;
  list.clear();
  for (const auto& [identity, creator] : core::all_creators()) {
    if (auto* const found = dynamic_cast<Creator*>(adapted_by(identity, creator))) list.push_back(found);
  }
  if (count != nullptr) *count = static_cast<int32_t>(list.size());
  return list.data();
}

class Registry final : public IPluginRegistry {
 public:
  bool registerCreator(IPluginCreatorInterface& creator, const char* space) noexcept override {
    if (!register_as<IPluginCreator>(creator, space)) return register_as<IPluginCreatorV3One>(creator, space);
    // A creator may keep the pointer, so it is given a text that lasts.
    static_cast<IPluginCreator&>(creator).setPluginNamespace(lasting(to_text(space)));
    return true;
  }

  bool deregisterCreator(const IPluginCreatorInterface& unwanted) noexcept override {
    bool was_found = false;
    for (const auto& [identity, creator] : core::all_creators()) {
      if (adapted_by(identity, creator) == &unwanted) was_found = core::deregister_creator(identity);
    }
    return was_found;
  }

  IPluginCreatorInterface* getCreator(const char* name, const char* version, const char* space) noexcept override {
    const core::PluginIdentity identity{to_text(name), to_text(version), to_text(space)};
    IPluginCreatorInterface* const creator = adapted_by(identity, core::find_creator(identity));
    if (creator == nullptr) {
      ::getLogger()->log(
          ILogger::Severity::kERROR,
          ("no C++ creator is registered for the plugin " + to_text(name) + ", version " + to_text(version)).c_str());
    }
    return creator;
  }

  IPluginCreator* getPluginCreator(const char* name, const char* version, const char* space) noexcept override {
    return dynamic_cast<IPluginCreator*>(getCreator(name, version, space));
  }

  IPluginCreatorInterface* const* getAllCreators(int32_t* count) const noexcept override {
    return list_creators<IPluginCreatorInterface>(count);
  }
  IPluginCreator* const* getPluginCreatorList(int32_t* count) const noexcept override {
    return list_creators<IPluginCreator>(count);
  }

  PluginLibraryHandle loadLibrary(const char* path) noexcept override {
    void* const library = dlopen(to_text(path).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      ::getLogger()->log(ILogger::Severity::kERROR, dlerror());
      return nullptr;
    }
    if (void* const set_finder = dlsym(library, "setLoggerFinder"))
      reinterpret_cast<void (*)(ILoggerFinder*)>(set_finder)(&finder_);
    if (!register_listed<IPluginCreatorInterface>(library, "getCreators"))
      register_listed<IPluginCreator>(library, "getPluginCreators");
    return library;
  }

 private:
  struct LoggerFinder final : ILoggerFinder {
    ILogger* findLogger() override { return ::getLogger(); }
  };

  template <class Creator>
  bool register_listed(void* library, const char* function) {
    const auto list = reinterpret_cast<Creator* const* (*)(int32_t&)>(dlsym(library, function));
    if (list == nullptr) return false;
    int32_t count = 0;
    Creator* const* const creators = list(count);
    for (int32_t i = 0; i < count; ++i) {
      const auto* old = dynamic_cast<IPluginCreator*>(creators[i]);
      const auto* latest = dynamic_cast<IPluginCreatorV3One*>(creators[i]);
      registerCreator(*creators[i], old != nullptr      ? old->getPluginNamespace()
                                    : latest != nullptr ? latest->getPluginNamespace()
                                                        : "");
    }
    return true;
  }

  const char* lasting(const std::string& text) {
    const std::scoped_lock lock(mutex_);
    return texts_.insert(text).first->c_str();
  }

  LoggerFinder finder_;
  std::mutex mutex_;
  std::set<std::string> texts_;
};

}  // namespace
}  // namespace nvinfer1::detail

nvinfer1::IPluginRegistry* getPluginRegistry() noexcept {
  static auto* const registry = new nvinfer1::detail::Registry;
  return registry;
}

/// By this, load_plugin() knows a library that was compiled against these headers, and has its creators registered.
extern "C" bool camshaft_register_tensorrt_plugins(const char* path) noexcept {
  return getPluginRegistry()->loadLibrary(path) != nullptr;
}
