#include <camshaft/error.h>
#include <camshaft/tensor.h>
#include <sys/mman.h>

#include <cstdlib>

#include "base/host_memory.h"
#include "base/host_tensor.h"
#include "base/text.h"

namespace camshaft {
namespace {

std::shared_ptr<void> allocate_aligned(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool is_large = bytes >= 2 * kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? kHugePage : 64, bytes == 0 ? 1 : bytes) != 0) return nullptr;
  // Faulting in small pages costs more than filling them.
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);
  return {memory, std::free};
}

/// Null if they do not fit.
std::shared_ptr<void> allocate_elements(DType dtype, size_t count) {
  if (count * size_of(dtype) > host_memory_bytes()) return nullptr;
  if (dtype != DType::kString) return allocate_aligned(count * size_of(dtype));
  return {new (std::nothrow) std::string[count], std::default_delete<std::string[]>()};
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape) : Tensor(dtype, std::move(shape), nullptr) {
  std::shared_ptr<void> memory = allocate_elements(dtype, element_count_);
  if (!memory) {
    throw Error(fmt::format("out of host memory for a tensor of {} ({} bytes)", describe(dtype, shape_), size_bytes()),
                "use smaller inputs, or a machine with more memory");
  }
  data_ = memory.get();
  owner_ = std::move(memory);
}

Tensor::Tensor(DType dtype, Shape shape, void* data, std::shared_ptr<const void> owner, Device device)
    : dtype_(dtype),
      shape_(std::move(shape)),
      element_count_(camshaft::element_count(shape_)),
      data_(data),
      owner_(std::move(owner)),
      device_(device) {}

Tensor Tensor::reshaped(Shape shape) const {
  Tensor view(dtype_, std::move(shape), data_, owner_, device_);
  if (view.element_count_ != element_count_) {
    throw Error(
        fmt::format("a tensor of {} cannot be viewed as {}", describe(dtype_, shape_), describe(dtype_, view.shape_)));
  }
  return view;
}

}  // namespace camshaft
