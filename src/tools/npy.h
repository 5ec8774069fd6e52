// NumPy's .npy format.
#pragma once

#include <camshaft/tensor.h>

#include <string>
#include <string_view>

namespace camshaft {

/// Takes either byte order and either element order, and gives a row-major tensor. Errors call the data `name`.
Tensor decode_npy(std::string_view bytes, std::string_view name);
/// Types that NumPy lacks, such as bfloat16, are written as it writes ml_dtypes' arrays: as untyped bytes.
std::string encode_npy(const Tensor& tensor);

}  // namespace camshaft
