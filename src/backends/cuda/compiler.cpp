#include "backends/cuda/compiler.h"

#include <nvrtc.h>

#include <cstdlib>
#include <set>
#include <vector>

#include "backends/cuda/arranger.h"
#include "backends/cuda/embedded_headers.h"
#include "backends/cuda/toolkit.h"
#include "base/check.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

struct Nvrtc {
  SharedLibrary library;
  CAMSHAFT_IMPORT(nvrtcVersion);
  CAMSHAFT_IMPORT(nvrtcGetErrorString);
  CAMSHAFT_IMPORT(nvrtcCreateProgram);
  CAMSHAFT_IMPORT(nvrtcDestroyProgram);
  CAMSHAFT_IMPORT(nvrtcCompileProgram);
  CAMSHAFT_IMPORT(nvrtcGetProgramLogSize);
  CAMSHAFT_IMPORT(nvrtcGetProgramLog);
  CAMSHAFT_IMPORT(nvrtcGetCUBINSize);
  CAMSHAFT_IMPORT(nvrtcGetCUBIN);
};

template <int kCuda>
const Nvrtc& nvrtc_up_to() {
  static const Nvrtc* const api = new Nvrtc{open_toolkit_library("libnvrtc", "NVRTC", kCuda)};
  return *api;
}

/// A machine with an old card and a new one uses both.
const Nvrtc& nvrtc(int newest_cuda) {
  return newest_cuda == kNewestCuda ? nvrtc_up_to<kNewestCuda>() : nvrtc_up_to<kOldestCuda>();
}

std::pair<int, int> version_of(const Nvrtc& api) {
  std::pair<int, int> version;
  api.nvrtcVersion(&version.first, &version.second);
  return version;
}

using HeaderSet = std::set<const EmbeddedHeader*>;

void collect_includes(std::string_view source, HeaderSet& headers) {
  constexpr std::string_view kDirective = "#include \"";
  for (size_t at = source.find(kDirective); at != std::string_view::npos; at = source.find(kDirective, at)) {
    at += kDirective.size();
    const std::string_view name = source.substr(at, source.find('"', at) - at);
    for (const EmbeddedHeader& header : embedded_headers()) {
      if (name == header.name && headers.insert(&header).second) collect_includes(header.source, headers);
    }
  }
}

/// Covers the source and the headers that it uses, so that changing one kernel leaves the others' cached code valid.
std::string fingerprint_with_headers(const std::string& source) {
  HeaderSet headers;
  collect_includes(source, headers);
  return fingerprint(source + join(headers, "", [](const EmbeddedHeader* header) { return header->source; }));
}

/// CAMSHAFT_DUMP_KERNELS names a folder that gets each source as it is compiled.
void dump(const std::string& name, const std::string& source) {
  const char* folder = std::getenv("CAMSHAFT_DUMP_KERNELS");
  if (folder == nullptr) return;
  AtomicFile file(fmt::format("{}/{}_{}.cu", folder, name, fingerprint(source).substr(0, 8)));
  file.write(source);
  file.commit(false);
}

std::string compile_to_cubin(const std::string& name, const std::string& source, int architecture) {
  dump(name, source);
  std::vector<const char*> names;
  std::vector<const char*> sources;
  for (const EmbeddedHeader& header : embedded_headers()) {
    names.push_back(header.name);
    sources.push_back(header.source);
  }
  const Nvrtc& api = nvrtc(newest_cuda_for(architecture));
  nvrtcProgram program = nullptr;
  const nvrtcResult created = api.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu",
                                                     static_cast<int>(names.size()), sources.data(), names.data());
  check(created == NVRTC_SUCCESS, "NVRTC takes the kernel's source");
  const Owned<nvrtcProgram> owner(program, [&](nvrtcProgram owned) { api.nvrtcDestroyProgram(&owned); });

  const std::string target =
      fmt::format("-arch=sm_{}{}", architecture, architecture_of(architecture).has_warpgroup_mma ? "a" : "");
  const char* options[] = {target.c_str(), "-std=c++17", "-default-device"};
  size_t size = 0;
  if (const nvrtcResult result = api.nvrtcCompileProgram(program, std::size(options), options);
      result != NVRTC_SUCCESS) {
    api.nvrtcGetProgramLogSize(program, &size);
    std::string log(size, '\0');
    api.nvrtcGetProgramLog(program, log.data());
    throw Error(fmt::format("NVRTC cannot compile the kernel {} for sm_{}: {}\n{}", name, architecture,
                            api.nvrtcGetErrorString(result), log.c_str()),
                "if this GPU is newer than NVRTC, update that; otherwise please report this");
  }
  api.nvrtcGetCUBINSize(program, &size);
  std::string cubin(size, '\0');
  api.nvrtcGetCUBIN(program, cubin.data());
  return cubin;
}

}  // namespace

std::string describe_nvrtc(int newest_cuda) {
  const Nvrtc& api = nvrtc(newest_cuda);
  const auto [major, minor] = version_of(api);
  return fmt::format("{}.{} ({})", major, minor, api.library.path());
}

DeviceFunction::DeviceFunction(std::string name, std::string source, int architecture)
    : name_(std::move(name)),
      source_(std::move(source)),
      architecture_(architecture),
      fingerprint_(fingerprint_with_headers(source_)) {}

std::string DeviceFunction::key(int cuda) const {
  return fmt::format("cubin sm_{} cuda{} {}", architecture_, cuda, fingerprint_);
}

std::shared_ptr<DeviceFunction> DeviceFunction::of(std::string name, std::string source, int architecture) {
  struct Registry {
    std::mutex mutex;
    std::unordered_map<std::string, std::weak_ptr<DeviceFunction>> functions;
    size_t size_after_sweep = 0;
  };
  static auto* const registry = new Registry;
  auto function = std::make_shared<DeviceFunction>(std::move(name), std::move(source), architecture);
  const std::lock_guard lock(registry->mutex);
  if (registry->functions.size() > 2 * registry->size_after_sweep) {
    std::erase_if(registry->functions, [](const auto& entry) { return entry.second.expired(); });
    registry->size_after_sweep = registry->functions.size();
  }
  std::weak_ptr<DeviceFunction>& known = registry->functions[function->key(kNewestCuda)];
  if (auto existing = known.lock()) return existing;
  known = function;
  return function;
}

bool DeviceFunction::recall(PlanCache& cache) {
  // A driver loads the code of any NVRTC up to its own major version, so a saved engine needs none.
  for (int cuda = newest_cuda_for(architecture_); cuda >= kOldestCuda; --cuda) {
    std::optional<std::string> cached = cache.find(key(cuda));
    if (!cached) continue;
    if (cubin_.empty()) std::tie(cubin_, cubin_cuda_) = std::pair(*std::move(cached), cuda);
    return true;
  }
  return false;
}

void DeviceFunction::compile_if_absent() {
  if (!cubin_.empty()) return;
  cubin_ = compile_to_cubin(name_, source_, architecture_);
  cubin_cuda_ = version_of(nvrtc(newest_cuda_for(architecture_))).first;
}

void DeviceFunction::compile(PlanCache* cache) {
  const std::lock_guard lock(mutex_);
  if (cubin_.empty() && cache != nullptr) recall(*cache);
  compile_if_absent();
}

void DeviceFunction::save(PlanCache& cache) {
  const std::lock_guard lock(mutex_);
  if (recall(cache)) return;
  compile_if_absent();
  cache.store(key(cubin_cuda_), cubin_);
}

CUfunction DeviceFunction::load(const Gpu& gpu, unsigned shared_bytes, bool needs_large_cache) {
  compile(nullptr);
  const std::lock_guard lock(mutex_);
  const ContextScope scope(gpu.context());
  Loaded& loaded = loaded_[gpu.context().id()];
  if (loaded.function == nullptr) {
    const auto exclusive = exclude_recordings();
    CUmodule module = nullptr;
    expect(driver().cuModuleLoadData(&module, cubin_.data()), "load a kernel");
    loaded.module = gpu.own(module, driver().cuModuleUnload);
    expect(driver().cuModuleGetFunction(&loaded.function, module, name_.c_str()), "load a kernel");
  }
  const int carveout = needs_large_cache || !gpu.target().features().overlaps_launches
                           ? CU_SHAREDMEM_CARVEOUT_DEFAULT
                           : CU_SHAREDMEM_CARVEOUT_MAX_SHARED;
  if (std::exchange(loaded.carveout, carveout) != carveout) {
    expect(driver().cuFuncSetAttribute(loaded.function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, carveout),
           "give a kernel its shared memory");
  }
  shared_bytes = most_shared_bytes(shared_bytes, gpu.target());
  if (shared_bytes > loaded.shared_bytes) {
    expect(driver().cuFuncSetAttribute(loaded.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       static_cast<int>(shared_bytes)),
           "give a kernel its shared memory");
    loaded.shared_bytes = shared_bytes;
  }
  return loaded.function;
}

}  // namespace camshaft::cuda
