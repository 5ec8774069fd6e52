// cuDNN's graph API, in which everything is a descriptor with attributes.
#pragma once

#include <cudnn.h>

#include <span>
#include <string>
#include <vector>

#include "backends/cuda/gpu.h"
#include "base/host_tensor.h"

namespace camshaft::cuda::cudnn {

/// Keeps alive the descriptors that it refers to. Copies are the same descriptor.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value) {
    return set_array(name, type, 1, &value);
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const Ints& values) {
    return set_array(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& others);
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& other) { return set(name, std::vector{other}); }
  Descriptor& set_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                        const void* values);

  /// Throws Unsupported if cuDNN refuses it.
  Descriptor& finalize();

  /// Up to `most` values. The types are cuDNN's, or char.
  template <class T>
  std::vector<T> get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most) const {
    std::vector<T> values(most);
    values.resize(std::min(get_array(name, type, most, values.data()), most));
    return values;
  }
  std::vector<Descriptor> get_descriptors(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                          int64_t most) const;
  std::string get_text(cudnnBackendAttributeName_t name) const;

  cudnnBackendDescriptor_t handle() const { return state_->handle; }

 private:
  struct State {
    ~State();
    cudnnBackendDescriptor_t handle = nullptr;
    std::vector<Descriptor> parts;
  };
  int64_t get_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
                    void* values) const;

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

/// cuDNN cannot do what was described. Another tactic will.
struct Unsupported : Error {
  using Error::Error;
};

/// The context's one handle. It is used under exclude_recordings(), and so by one thread at a time.
cudnnHandle_t handle_for(const Gpu& gpu);
size_t version();
/// Runs a finalized execution plan. `pointers` go with the tensors of the same position in `uids`.
void execute(cudnnHandle_t handle, const Descriptor& plan, CUstream stream, const Ints& uids,
             std::span<void* const> pointers, void* workspace);

/// Its version and path. Fails with what to install.
std::string describe_library();

}  // namespace camshaft::cuda::cudnn
