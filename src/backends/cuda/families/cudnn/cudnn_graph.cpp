#include "backends/cuda/families/cudnn/cudnn_graph.h"

#include "backends/cuda/toolkit.h"
#include "base/text.h"

namespace camshaft::cuda {
namespace {

struct Cudnn {
  /// cuDNN opens cuBLASLt by name, and aborts the process unless the loader has it already or finds it unaided.
  SharedLibrary cublas = open_toolkit_library("libcublasLt", "cuBLAS", newest_cuda_for(newest_architecture()));
  SharedLibrary library{{"libcudnn.so.9"}, install_remedy("cuDNN 9", newest_cuda_for(newest_architecture()))};
  CAMSHAFT_IMPORT(cudnnGetVersion);
  CAMSHAFT_IMPORT(cudnnGetCudartVersion);
  /// The one that it wants is of the CUDA that it was built for, which need not be the one that we took.
  int cuda = static_cast<int>(cudnnGetCudartVersion() / 1000);
  SharedLibrary its_cublas{{fmt::format("libcublasLt.so.{}", cuda)},
                           install_remedy("cuBLAS, which cuDNN needs,", cuda)};
  CAMSHAFT_IMPORT(cudnnGetErrorString);
  CAMSHAFT_IMPORT(cudnnCreate);
  CAMSHAFT_IMPORT(cudnnSetStream);
  CAMSHAFT_IMPORT(cudnnBackendCreateDescriptor);
  CAMSHAFT_IMPORT(cudnnBackendDestroyDescriptor);
  CAMSHAFT_IMPORT(cudnnBackendSetAttribute);
  CAMSHAFT_IMPORT(cudnnBackendGetAttribute);
  CAMSHAFT_IMPORT(cudnnBackendFinalize);
  CAMSHAFT_IMPORT(cudnnBackendExecute);
};

const Cudnn& api() {
  static const Cudnn* const loaded = new Cudnn;
  return *loaded;
}

template <class Failure = cudnn::Unsupported>
void expect(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw Failure(fmt::format("cuDNN failed: {}", api().cudnnGetErrorString(status)));
}

std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<cudnn::Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles;
  handles.reserve(descriptors.size());
  for (const cudnn::Descriptor& descriptor : descriptors) handles.push_back(descriptor.handle());
  return handles;
}

}  // namespace

namespace cudnn {

std::string describe_library() {
  constexpr size_t kFirstWithoutOldCards = 91100;
  const size_t number = version();
  std::string found =
      fmt::format("{}.{}.{} ({})", number / 10000, number / 100 % 100, number % 100, api().library.path());
  const std::optional<int> architecture = newest_architecture();
  if (number >= kFirstWithoutOldCards && architecture && architecture_of(*architecture).newest_cuda < kNewestCuda) {
    throw Error(found + ", which needs compute capability 7.5, so convolutions are slow",
                install_remedy("cuDNN 9.10", kOldestCuda));
  }
  return found;
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  expect(api().cudnnBackendCreateDescriptor(type, &state_->handle));
}

Descriptor::State::~State() {
  const auto lock = exclude_recordings();
  if (handle != nullptr) api().cudnnBackendDestroyDescriptor(handle);
}

Descriptor& Descriptor::set_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                                  const void* values) {
  expect(api().cudnnBackendSetAttribute(handle(), name, type, count, values));
  return *this;
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& others) {
  state_->parts.insert(state_->parts.end(), others.begin(), others.end());
  return set_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(others), handles_of(others).data());
}

Descriptor& Descriptor::finalize() {
  expect(api().cudnnBackendFinalize(handle()));
  return *this;
}

int64_t Descriptor::get_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
                              void* values) const {
  int64_t count = 0;
  expect(api().cudnnBackendGetAttribute(handle(), name, type, most, &count, values));
  return count;
}

std::vector<Descriptor> Descriptor::get_descriptors(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                                    int64_t most) const {
  std::vector<Descriptor> found;
  while (std::ssize(found) < most) found.emplace_back(type).state_->parts.push_back(*this);
  const int64_t count = get_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles_of(found).data());
  found.erase(found.begin() + std::min(count, most), found.end());
  return found;
}

std::string Descriptor::get_text(cudnnBackendAttributeName_t name) const {
  const auto lock = exclude_recordings();
  const std::vector<char> text = get<char>(name, CUDNN_TYPE_CHAR, get_array(name, CUDNN_TYPE_CHAR, 0, nullptr));
  return {text.begin(), text.end()};
}

cudnnHandle_t handle_for(const Gpu& gpu) {
  return gpu.library_state<cudnnHandle_t>([] {
    cudnnHandle_t handle = nullptr;
    expect<Error>(api().cudnnCreate(&handle));
    return handle;
  });
}

size_t version() { return api().cudnnGetVersion(); }

void execute(cudnnHandle_t handle, const Descriptor& plan, CUstream stream, const Ints& uids,
             std::span<void* const> pointers, void* workspace) {
  const auto lock = exclude_recordings();
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, uids)
      .set_array(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(pointers), pointers.data())
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .finalize();
  expect<Error>(api().cudnnSetStream(handle, stream));
  const cudnnStatus_t status = api().cudnnBackendExecute(handle, plan.handle(), pack.handle());
  api().cudnnSetStream(handle, nullptr);  // The handle outlives the stream.
  expect<Error>(status);
}

}  // namespace cudnn
}  // namespace camshaft::cuda
