#include "backends/cuda/shared_library.h"

#include <camshaft/error.h>
#include <dlfcn.h>
#include <link.h>

#include <cstdlib>

#include "base/text.h"

namespace camshaft::cuda {
namespace {

/// Prefixes to try. The empty one stands for the loader's own search.
std::vector<std::string> search_folders() {
  std::vector<std::string> folders;
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&search_folders), &self) != 0) {
    const std::string module = self.dli_fname;
    const std::string wheels = module.substr(0, module.rfind('/') + 1) + "../../nvidia/";
    folders = {wheels + "cu13/lib/", wheels + "cudnn/lib/", wheels + "cuda_nvrtc/lib/", wheels + "cublas/lib/"};
  }
  folders.emplace_back();
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* toolkit = std::getenv(variable)) folders.push_back(std::string(toolkit) + "/lib64/");
  }
  folders.emplace_back("/usr/local/cuda/lib64/");
  return folders;
}

/// Null if it is nowhere. An empty `reason` then gets the loader's.
void* search_for(const std::string& file_name, std::string& reason) {
  void* handle = dlopen(file_name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  for (const std::string& folder : search_folders()) {
    if (handle != nullptr) break;
    handle = dlopen((folder + file_name).c_str(), RTLD_LAZY);
    if (handle == nullptr && folder.empty() && reason.empty()) reason = dlerror();
  }
  return handle;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::vector<std::string>& file_names, std::string remedy)
    : remedy_(std::move(remedy)) {
  std::string reason;
  for (const std::string& file_name : file_names) {
    handle_ = search_for(file_name, reason);
    if (handle_ == nullptr) continue;
    const link_map* loaded = nullptr;
    path_ = dlinfo(handle_, RTLD_DI_LINKMAP, &loaded) == 0 ? loaded->l_name : file_name;
    return;
  }
  throw Error(reason, remedy_);
}

bool SharedLibrary::has(const char* name) const { return dlsym(handle_, name) != nullptr; }

void* SharedLibrary::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) throw Error(fmt::format("{} is too old: it lacks {}", path_, name), remedy_);
  return address;
}

}  // namespace camshaft::cuda
