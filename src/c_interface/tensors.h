// Between Tensor and CamshaftTensor.
#pragma once

#include <camshaft/c_types.h>
#include <camshaft/tensor.h>

#include <deque>
#include <vector>

namespace camshaft {

/// Describes tensors in C's terms. What it gives lasts as long as it does.
class TensorExports {
 public:
  CamshaftTensor add(const Tensor& tensor);

 private:
  std::deque<Tensor> tensors_;
  std::deque<std::vector<CamshaftString>> strings_;
};

CamshaftDevice to_c(Device device);
/// These fail on what is not a valid element type, shape or tensor. Strings are copied, and other elements borrowed.
DType dtype_from_c(int32_t dtype);
Shape shape_from_c(const int64_t* shape, int32_t rank);
Tensor tensor_from_c(const CamshaftTensor& tensor);

}  // namespace camshaft
