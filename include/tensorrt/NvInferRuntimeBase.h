// The plain types, and the interfaces that a program implements. No function here or in the other headers throws: a
// failure is logged, and gives false, null or a rank of -1.
#pragma once

#include <cstddef>
#include <cstdint>

#include "NvInferLegacyDims.h"
#include "nvinfer/enums.h"

// Programs count on getting the CUDA runtime from here, and one that runs on the CPU needs none.
#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#else
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
#endif

#define TENSORRTAPI
#define TRT_DEPRECATED
#define TRT_DEPRECATED_API
#define TRT_DEPRECATED_ENUM
#define TRT_NODISCARD
#define TRTNOEXCEPT

struct cublasContext;
struct cudnnContext;

extern "C" {
int32_t getInferLibVersion() noexcept;
int32_t getInferLibMajorVersion() noexcept;
int32_t getInferLibMinorVersion() noexcept;
int32_t getInferLibPatchVersion() noexcept;
int32_t getInferLibBuildVersion() noexcept;
}

namespace nvinfer1 {

using char_t = char;
using AsciiChar = char;
using InterfaceKind = const char*;

/// It does not own its values, which must last until the engine is built.
class Weights {
 public:
  DataType type;
  const void* values;
  int64_t count;
};

namespace detail {
constexpr DataType last(DataType) { return DataType::kE8M0; }
constexpr TensorFormat last(TensorFormat) { return TensorFormat::kDHWC; }
constexpr TensorIOMode last(TensorIOMode) { return TensorIOMode::kOUTPUT; }
constexpr TensorLocation last(TensorLocation) { return TensorLocation::kHOST; }
constexpr OptProfileSelector last(OptProfileSelector) { return OptProfileSelector::kMAX; }
constexpr ErrorCode last(ErrorCode) { return ErrorCode::kUNSUPPORTED_STATE; }
constexpr WeightsRole last(WeightsRole) { return WeightsRole::kANY; }
constexpr BuilderFlag last(BuilderFlag) { return BuilderFlag::kENABLE_TACTIC_HEURISTIC; }
constexpr DeviceType last(DeviceType) { return DeviceType::kDLA; }
constexpr MemoryPoolType last(MemoryPoolType) { return MemoryPoolType::kTACTIC_SHARED_MEMORY; }
constexpr TacticSource last(TacticSource) { return TacticSource::kJIT_CONVOLUTIONS; }
constexpr PreviewFeature last(PreviewFeature) { return PreviewFeature::kDISABLE_EXTERNAL_TACTIC_SOURCES_FOR_CORE_0805; }
constexpr ProfilingVerbosity last(ProfilingVerbosity) { return ProfilingVerbosity::kDETAILED; }
}  // namespace detail

/// How many members an enumeration has.
template <class Enum>
constexpr int32_t EnumMax() noexcept {
  return static_cast<int32_t>(detail::last(Enum())) + 1;
}

class InterfaceInfo {
 public:
  InterfaceKind kind;
  int32_t major;
  int32_t minor;
};

class IVersionedInterface {
 public:
  virtual ~IVersionedInterface() = default;
  virtual APILanguage getAPILanguage() const noexcept { return APILanguage::kCPP; }
  virtual InterfaceInfo getInterfaceInfo() const noexcept { return {"", 1, 0}; }
};

class ILogger {
 public:
  enum class Severity : int32_t { kINTERNAL_ERROR, kERROR, kWARNING, kINFO, kVERBOSE };

  virtual ~ILogger() = default;
  /// It must not throw. Programs for version 7 override it without `noexcept`.
  virtual void log(Severity severity, const char* msg) = 0;
};

class IErrorRecorder : public IVersionedInterface {
 public:
  using ErrorDesc = const char*;
  using RefCount = int32_t;
  static constexpr size_t kMAX_DESC_LENGTH = 127;

  virtual int32_t getNbErrors() const noexcept = 0;
  virtual ErrorCode getErrorCode(int32_t errorIdx) const noexcept = 0;
  virtual ErrorDesc getErrorDesc(int32_t errorIdx) const noexcept = 0;
  virtual bool hasOverflowed() const noexcept = 0;
  virtual void clear() noexcept = 0;
  virtual bool reportError(ErrorCode val, ErrorDesc desc) noexcept = 0;
  virtual RefCount incRefCount() noexcept = 0;
  virtual RefCount decRefCount() noexcept = 0;
};

/// It is accepted and never called, since Camshaft has a pool of its own.
class IGpuAllocator : public IVersionedInterface {
 public:
  virtual void* allocate(uint64_t size, uint64_t alignment, AllocatorFlags flags) noexcept = 0;
  virtual void* reallocate(void*, uint64_t, uint64_t) noexcept { return nullptr; }
  virtual void free(void*) noexcept {}
  virtual bool deallocate(void* memory) noexcept { return this->free(memory), true; }
  virtual void* allocateAsync(uint64_t size, uint64_t alignment, AllocatorFlags flags, cudaStream_t) noexcept {
    return allocate(size, alignment, flags);
  }
  virtual bool deallocateAsync(void* memory, cudaStream_t) noexcept { return deallocate(memory); }
};

class IGpuAsyncAllocator : public IGpuAllocator {
 public:
  void* allocateAsync(uint64_t size, uint64_t alignment, AllocatorFlags flags, cudaStream_t) noexcept override = 0;
  bool deallocateAsync(void* memory, cudaStream_t) noexcept override = 0;
  void* allocate(uint64_t size, uint64_t alignment, AllocatorFlags flags) noexcept override {
    return allocateAsync(size, alignment, flags, nullptr);
  }
  bool deallocate(void* memory) noexcept override { return deallocateAsync(memory, nullptr); }
};

class IOutputAllocator : public IVersionedInterface {
 public:
  virtual void* reallocateOutput(const char*, void*, uint64_t, uint64_t) noexcept { return nullptr; }
  virtual void* reallocateOutputAsync(const char* tensorName, void* currentMemory, uint64_t size, uint64_t alignment,
                                      cudaStream_t) {
    return reallocateOutput(tensorName, currentMemory, size, alignment);
  }
  virtual void notifyShape(const char* tensorName, const Dims& dims) noexcept = 0;
};

class IProfiler {
 public:
  virtual ~IProfiler() = default;
  virtual void reportLayerTime(const char* layerName, float ms) noexcept = 0;
};

class IStreamReader : public IVersionedInterface {
 public:
  virtual int64_t read(void* destination, int64_t nbBytes) = 0;
};

class IStreamReaderV2 : public IVersionedInterface {
 public:
  virtual int64_t read(void* destination, int64_t nbBytes, cudaStream_t stream) noexcept = 0;
  virtual bool seek(int64_t offset, SeekPosition where) noexcept = 0;
};

class IStreamWriter : public IVersionedInterface {
 public:
  virtual int64_t write(const void* data, int64_t nbBytes) = 0;
};

class INoCopy {
 public:
  INoCopy(const INoCopy&) = delete;
  INoCopy& operator=(const INoCopy&) = delete;

 protected:
  INoCopy() = default;
  virtual ~INoCopy() = default;
};

namespace detail {

/// What the program owns, and ends with `delete` or, as before version 10, with destroy().
class Owned : public INoCopy {
 public:
  ~Owned() override = default;
  void destroy() noexcept { delete this; }

  /// It hears of this object's failures, as the logger does.
  void setErrorRecorder(IErrorRecorder* recorder) noexcept { recorder_ = recorder; }
  IErrorRecorder* getErrorRecorder() const noexcept { return recorder_; }

 private:
  IErrorRecorder* recorder_ = nullptr;
};

template <class Flag>
constexpr uint32_t bit(Flag flag) {
  return 1U << static_cast<uint32_t>(flag);
}

}  // namespace detail

/// A setting that is only stored. `Name` gives setName() and getName().
#define CAMSHAFT_STORED(Type, Name, initial)                                 \
 public:                                                                     \
  bool set##Name(Type value) noexcept { return stored##Name = value, true; } \
  Type get##Name() const noexcept { return stored##Name; }                   \
                                                                             \
 private:                                                                    \
  Type stored##Name = initial

class IHostMemory : public detail::Owned {
 public:
  virtual void* data() const noexcept = 0;
  virtual size_t size() const noexcept = 0;
  DataType type() const noexcept { return DataType::kINT8; }
};

}  // namespace nvinfer1
