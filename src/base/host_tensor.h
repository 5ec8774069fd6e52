#pragma once

#include <camshaft/tensor.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace camshaft {

using Ints = std::vector<int64_t>;

/// The product of `shape`. Fails if an extent is negative or the product overflows.
int64_t element_count(std::span<const int64_t> shape);
/// Row-major strides, in elements.
Ints strides_of(std::span<const int64_t> shape);

/// Host tensors of any bool, integer or float type, converted from `values`.
Tensor tensor_of_ints(DType dtype, Shape shape, std::span<const int64_t> values);
Tensor tensor_of_doubles(DType dtype, Shape shape, std::span<const double> values);
Tensor zero_tensor(DType dtype, Shape shape);
/// A host tensor with its own elements.
Tensor copy_of(const Tensor& tensor);

/// The elements of a bool, integer or float host tensor, converted.
Ints to_ints(const Tensor& tensor);
std::vector<double> to_doubles(const Tensor& tensor);

/// Whether two host tensors have the same type, shape and bits.
bool identical(const Tensor& a, const Tensor& b);
/// Such as "f32[2, 3]".
std::string describe(DType dtype, std::span<const int64_t> shape);

}  // namespace camshaft
