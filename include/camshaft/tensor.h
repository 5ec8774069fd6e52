#pragma once

#include <camshaft/dtype.h>
#include <camshaft/span.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>
#if __cplusplus >= 202002L
#include <span>
#endif

namespace camshaft {

/// Where a tensor's elements are.
struct Device {
  enum class Kind : uint8_t { kCpu, kCuda };
  Kind kind = Kind::kCpu;
  int index = 0;

  bool is_cpu() const { return kind == Kind::kCpu; }
  bool operator==(const Device& other) const { return kind == other.kind && index == other.index; }
  bool operator!=(const Device& other) const { return !(*this == other); }
};

using Shape = std::vector<int64_t>;

#if __cplusplus >= 202002L
template <class T>
using Elements = std::span<T>;
#else
template <class T>
using Elements = Span<T>;
#endif

/// A dense row-major array. Copies share their elements.
class Tensor {
 public:
  /// An empty float32 vector.
  Tensor() = default;
  /// Allocates host memory, aligned to 64 bytes and not initialized (strings start empty).
  Tensor(DType dtype, Shape shape);
  /// Refers to existing elements, which `owner`, if given, keeps alive.
  Tensor(DType dtype, Shape shape, void* data, std::shared_ptr<const void> owner = nullptr, Device device = {});

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  Device device() const { return device_; }
  int64_t element_count() const { return element_count_; }
  size_t size_bytes() const { return static_cast<size_t>(element_count_) * size_of(dtype_); }

  void* data() const { return data_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }
  /// The elements of a host tensor. T is the C++ type of dtype().
  template <class T>
  Elements<T> elements() const {
    return {static_cast<T*>(data_), static_cast<size_t>(element_count_)};
  }

  /// The same elements under another shape of the same element count.
  Tensor reshaped(Shape shape) const;

 private:
  DType dtype_ = DType::kFloat32;
  Shape shape_{0};
  int64_t element_count_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  Device device_;
};

}  // namespace camshaft
